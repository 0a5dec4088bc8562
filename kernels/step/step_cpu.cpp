#include "kernels/step/step_cpu.h"

namespace infer_dist {

Kernel bind_cpu(const op::BeginStep&, const Binding& binding, const CpuContext&) {
  return [slots = binding.inputs[0].as<Slot>(), ids = binding.outputs[0].as<int32_t>(),
          positions = binding.outputs[1].as<int32_t>(),
          lengths = binding.outputs[2].as<int32_t>()](const Launch& launch) {
    std::fill_n(ids, launch.bucket.tokens, 0);
    std::fill_n(positions, launch.bucket.tokens, 0);
    std::fill_n(lengths, launch.bucket.sequences, 0);
    for (int32_t index = 0; index < launch.step.counts->sequences; ++index) {
      const StepSequence& sequence = launch.step.sequences[index];
      Slot& slot = slots[sequence.slot];
      const int32_t start = sequence.continues != 0 ? slot.length : sequence.start;
      for (int32_t i = 0; i < sequence.token_count; ++i) {
        const int32_t id = launch.step.token_ids[sequence.first_token + i];
        ids[sequence.first_token + i] = id == token_in_slot ? slot.token : id;
        positions[sequence.first_token + i] = start + i;
      }
      slot.length = lengths[index] = start + sequence.token_count;
    }
  };
}

Kernel bind_cpu(const op::MapPages& op, const Binding& binding, const CpuContext&) {
  return [op, table = binding.inputs[0], lengths = binding.inputs[1].as<int32_t>(),
          cache_rows = binding.outputs[1].as<int32_t>()](const Launch& launch) {
    std::fill_n(cache_rows, launch.bucket.tokens, -1);
    for (int32_t index = 0; index < launch.step.counts->sequences; ++index) {
      const StepSequence& sequence = launch.step.sequences[index];
      auto* pages = row_of<int32_t>(table, sequence.slot);
      for (int64_t i = 0; i < sequence.page_count; ++i) {
        pages[sequence.first_page + i] =
            launch.step.new_pages[(sequence.first_new_page + i) * op.cache_groups + op.cache_group];
      }
      for (int32_t i = 0; i < sequence.token_count; ++i) {
        const int32_t position = lengths[index] - sequence.token_count + i;
        cache_rows[sequence.first_token + i] =
            pages[position / op.page_size] * op.page_size + position % op.page_size;
      }
    }
  };
}

Kernel bind_cpu(const op::Embedding& op, const Binding& binding, const CpuContext& cpu) {
  return [=, ids = binding.inputs[0].as<int32_t>(), table = binding.inputs[1],
          output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(output), output.columns, [&](int64_t row) {
      const int64_t entry = ids[row] - op.first_id;
      if (entry >= 0 && entry < table.rows.factor) {
        convert_elements(row_of<std::byte>(table, entry), table.dtype, row_of(output, row), DType::float32,
                         output.columns);
      } else {
        std::fill_n(row_of(output, row), output.columns, 0.F);
      }
    });
  };
}

Kernel bind_cpu(const op::SelectRows&, const Binding& binding, const CpuContext& cpu) {
  return [cpu, x = binding.inputs[0], output = binding.outputs[0]](const Launch& launch) {
    cpu.for_rows(launch.rows(output), x.columns, [&](int64_t row) {
      if (row < launch.step.counts->logit_rows) {
        std::copy_n(row_of(x, launch.step.rows[row].token_index), x.columns, row_of(output, row));
      } else {
        std::fill_n(row_of(output, row), x.columns, 0.F);
      }
    });
  };
}

Kernel bind_cpu(const op::JoinShards& op, const Binding& binding, const CpuContext& cpu) {
  return [op, cpu, shards = binding.inputs[0], output = binding.outputs[0]](const Launch& launch) {
    const int64_t rows = launch.rows(output);
    cpu.for_rows(launch.rows(shards), shards.columns, [&](int64_t row) {
      const Range place = op.place_of(row / rows, shards.columns);
      std::copy_n(row_of(shards, row), place.size(), row_of(output, row % rows) + place.begin);
    });
  };
}

}  // namespace infer_dist
