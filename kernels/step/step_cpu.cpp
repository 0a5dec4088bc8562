#include <algorithm>
#include <span>

#include "core/ops/step_data.h"
#include "kernels/cpu/cpu_context.h"
#include "kernels/step/step.h"

namespace infer_dist::kernels {

void begin_step_cpu(const CpuContext&, const Args<op::BeginStep>& args) {
  const auto& [op, in, out, workspace] = args;
  for (const MatrixView& output : {out.token_ids, out.positions, out.long_context, out.kv_lengths})
    std::fill_n(output.as<int32_t>(), output.rows, 0);
  for (int32_t index = 0; index < in.counts.as<StepCounts>()->sequences; ++index) {
    const StepSequence& sequence = in.sequences.as<StepSequence>()[index];
    Slot& slot = in.slots.as<Slot>()[sequence.slot];
    const int32_t start = sequence.continues != 0 ? slot.length : sequence.start;
    for (int32_t i = 0; i < sequence.token_count; ++i) {
      const int32_t token = sequence.first_token + i;
      const int32_t id = in.token_ids.as<int32_t>()[token];
      out.token_ids.as<int32_t>()[token] = id == token_in_slot ? slot.token : id;
      out.positions.as<int32_t>()[token] = start + i;
      out.long_context.as<int32_t>()[token] = sequence.long_context;
    }
    slot.length = out.kv_lengths.as<int32_t>()[index] = start + sequence.token_count;
  }
}

void map_pages_cpu(const CpuContext&, const Args<op::MapPages>& args) {
  const auto& [op, in, out, workspace] = args;
  auto* const cache_rows = out.cache_rows.as<int32_t>();
  std::fill_n(cache_rows, out.cache_rows.rows, -1);
  for (int32_t index = 0; index < in.counts.as<StepCounts>()->sequences; ++index) {
    const StepSequence& sequence = in.sequences.as<StepSequence>()[index];
    auto* pages = in.page_table.row<int32_t>(sequence.slot);
    for (int64_t i = 0; i < sequence.page_count; ++i) {
      pages[sequence.first_page + i] =
          in.new_pages.as<int32_t>()[(sequence.first_new_page + i) * op.cache_groups + op.cache_group];
    }
    for (int32_t i = 0; i < sequence.token_count; ++i) {
      const int32_t position = in.kv_lengths.as<int32_t>()[index] - sequence.token_count + i;
      cache_rows[sequence.first_token + i] =
          pages[position / op.page_size] * op.page_size + position % op.page_size;
    }
  }
}

void embedding_cpu(const CpuContext& cpu, const Args<op::Embedding>& args) {
  const MatrixView& table = args.in.table;
  const MatrixView& y = args.out.y;
  cpu.for_rows(y.rows, y.columns, [&](int64_t row) {
    const int64_t entry = args.in.ids.as<int32_t>()[row] - args.op.first_id;
    if (entry >= 0 && entry < table.rows) {
      convert_elements(table.row<std::byte>(entry), table.dtype, y.row(row), DType::float32, y.columns);
    } else {
      std::fill_n(y.row(row), y.columns, 0.F);
    }
  });
}

void select_rows_cpu(const CpuContext& cpu, const Args<op::SelectRows>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  cpu.for_rows(y.rows, y.columns, [&](int64_t row) {
    if (row < in.counts.as<StepCounts>()->logit_rows) {
      std::copy_n(in.x.row(in.rows.as<StepRow>()[row].token_index), y.columns, y.row(row));
    } else {
      std::fill_n(y.row(row), y.columns, 0.F);
    }
  });
}

void join_shards_cpu(const CpuContext& cpu, const Args<op::JoinShards>& args) {
  const MatrixView& shards = args.in.x;
  const MatrixView& y = args.out.y;
  cpu.for_rows(shards.rows, shards.columns, [&](int64_t row) {
    const Range place = args.op.columns_of_rank(row / y.rows, shards.columns);
    std::copy_n(shards.row(row), place.size(), y.row(row % y.rows) + place.begin);
  });
}

}  // namespace infer_dist::kernels
