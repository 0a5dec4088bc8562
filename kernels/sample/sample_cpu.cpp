#include "kernels/sample/sample_cpu.h"

#include "kernels/sample/logits_rules.h"
#include "kernels/sample/row_cpu.h"
#include "kernels/sample/sharded_row.h"

namespace infer_dist {
namespace {

// Calls body(launch, index, row) for each sampled row. The op's first input is the logits of `tokens`.
template <typename Body>
Kernel over_logit_rows(Range tokens, const Binding& binding, const CpuContext& cpu, const Body& body) {
  return [=, logits = binding.inputs[0],
          scratch = static_cast<std::byte*>(binding.workspace)](const Launch& launch) {
    cpu.pool->run(launch.step.counts->sampled_rows, [&](int64_t index, int thread) {
      CpuLogitRow row(
          {row_of(logits, index), static_cast<size_t>(tokens.size())}, static_cast<int32_t>(tokens.begin),
          scratch + thread * logits.columns * CpuLogitRow::scratch_bytes_per_token, *cpu.instructions);
      body(launch, index, row);
    });
  };
}

// Likewise, and passes on the row's position from the second input.
template <typename Body>
Kernel over_drawn_rows(Range tokens, const Binding& binding, const CpuContext& cpu, const Body& body) {
  return over_logit_rows(tokens, binding, cpu,
                         [body, positions = binding.inputs[1].as<int32_t>()](
                             const Launch& launch, int64_t index, CpuLogitRow& row) {
                           body(launch, index, row, positions[launch.step.rows[index].token_index]);
                         });
}

}  // namespace

int64_t cpu_sample_workspace(const MatrixType& logits, const CpuContext& cpu) {
  return logits.columns * CpuLogitRow::scratch_bytes_per_token * cpu.pool->threads();
}

Kernel bind_cpu(const op::ProcessLogits& op, const Binding& binding, const CpuContext& cpu) {
  return [cpu, held = op.tokens, out = binding.outputs](const Launch& launch) {
    const LogitsProcessingHeader& logits_processing = *launch.step.logits_processing;
    cpu.pool->run(launch.step.counts->sampled_rows, [&](int64_t index, int) {
      const ProcessedRow& processed = logits_processing.rows()[index];
      const StepRow& request = launch.step.rows[index];
      float* row = row_of(out[0], index);
      if (needs_rescoring(request, processed)) std::copy_n(row, held.size(), row_of(out[1], index));
      for (const LogitEdit& edit :
           std::span(logits_processing.edits() + processed.first_edit, processed.edit_count)) {
        const int64_t column = edit.token - held.begin;
        if (column >= 0 && column < held.size())
          row[column] = edit_logit(row[column], edit, request.sampling);
      }
      if (processed.mask == ProcessedRow::no_mask) return;
      const uint32_t* mask = logits_processing.masks() + processed.mask;
      for (int64_t column = 0; column < held.size(); ++column) {
        if (!mask_allows(mask, static_cast<int32_t>(held.begin + column))) row[column] = masked_logit;
      }
    });
  };
}

Kernel bind_cpu(const op::Rescore& op, const Binding& binding, const CpuContext& cpu) {
  return over_logit_rows(
      {0, op.vocabulary}, binding, cpu,
      [results = binding.outputs[0].as<RowResult>()](const Launch& launch, int64_t index, CpuLogitRow& row) {
        const StepRow& request = launch.step.rows[index];
        if (needs_rescoring(request, launch.step.logits_processing->rows()[index]))
          rescore_row(row, request, results[index]);
      });
}

Kernel bind_cpu(const op::Sample& op, const Binding& binding, const CpuContext& cpu) {
  return over_drawn_rows({0, op.vocabulary}, binding, cpu,
                         [every_row = binding.inputs.size() == 3, slots = binding.inputs[2].as<Slot>(),
                          results = binding.outputs[0].as<RowResult>()](const Launch& launch, int64_t index,
                                                                        CpuLogitRow& row, int32_t position) {
                           const StepRow& request = launch.step.rows[index];
                           if (every_row || settling_exchange(request) == Exchange::logits)
                             sample_whole_row(row, position, {request, slots, results[index]});
                         });
}

Kernel bind_cpu(const op::ProposeTokens& op, const Binding& binding, const CpuContext& cpu) {
  return over_drawn_rows(op.tokens, binding, cpu,
                         [proposals = binding.outputs[0].as<Proposal>()](
                             const Launch& launch, int64_t index, CpuLogitRow& shard, int32_t position) {
                           propose_tokens(shard, launch.step.rows[index], position, proposals[index]);
                         });
}

Kernel bind_cpu(const op::ChooseTokens& op, const Binding& binding, const CpuContext& cpu) {
  return over_drawn_rows(
      op.tokens, binding, cpu,
      [slots = binding.inputs[2].as<Slot>(), proposals = binding.inputs[3],
       results = binding.outputs[0].as<RowResult>(), tallies = binding.outputs[1].as<Tally>()](
          const Launch& launch, int64_t index, CpuLogitRow& shard, int32_t position) {
        choose_token(shard, per_rank<Proposal>(proposals, launch).row(index), position,
                     {launch.step.rows[index], slots, results[index]}, tallies[index]);
      });
}

Kernel bind_cpu(const op::ChooseInNucleus&, const Binding& binding, const CpuContext&) {
  return [tallies = binding.inputs[0], slots = binding.inputs[1].as<Slot>(),
          results = binding.outputs[0].as<RowResult>()](const Launch& launch) {
    for (int32_t index = 0; index < launch.step.counts->sampled_rows; ++index)
      choose_in_nucleus(per_rank<Tally>(tallies, launch).row(index),
                        {launch.step.rows[index], slots, results[index]});
  };
}

}  // namespace infer_dist
