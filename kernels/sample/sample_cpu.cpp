#include <algorithm>
#include <span>

#include "kernels/cpu/cpu_context.h"
#include "kernels/sample/logits_rules.h"
#include "kernels/sample/row_cpu.h"
#include "kernels/sample/sample.h"
#include "kernels/sample/sharded_row.h"

namespace infer_dist::kernels {
namespace {

// Calls body(index, request, row) for each sampled row, whose first columns are the logits of `tokens`.
template <typename Kind, typename Body>
void for_each_logit_row(const CpuContext& cpu, const Args<Kind>& args, Range tokens, const Body& body) {
  const MatrixView& logits = args.in.logits;
  const MatrixView& counts = args.in.counts;
  const MatrixView& requests = args.in.rows;
  const int64_t scratch_bytes = logits.columns * CpuLogitRow::scratch_bytes_per_token;
  cpu.pool->run(counts.as<StepCounts>()->sampled_rows, [&](int64_t index, int thread) {
    CpuLogitRow row({logits.row(index), static_cast<size_t>(tokens.size())},
                    static_cast<int32_t>(tokens.begin),
                    static_cast<std::byte*>(args.workspace) + thread * scratch_bytes, *cpu.instructions);
    body(index, requests.as<StepRow>()[index], row);
  });
}

int32_t position_of_row(const MatrixView& positions, const StepRow& request) {
  return positions.as<int32_t>()[request.token_index];
}

}  // namespace

int64_t sampling_cpu_workspace(const CpuContext& cpu, int64_t columns) {
  return columns * CpuLogitRow::scratch_bytes_per_token * cpu.pool->threads();
}

void process_logits_cpu(const CpuContext& cpu, const Args<op::ProcessLogits>& args) {
  const auto& in = args.in;
  const Range held = args.op.tokens;
  const LogitsProcessingHeader* processing = in.logits_processing.as<LogitsProcessingHeader>();
  cpu.pool->run(in.counts.as<StepCounts>()->sampled_rows, [&](int64_t index, int) {
    const ProcessedRow& processed = processing->rows()[index];
    const StepRow& request = in.rows.as<StepRow>()[index];
    float* row = in.logits.row(index);
    if (needs_rescoring(request, processed)) std::copy_n(row, held.size(), args.out.raw_logits.row(index));
    for (const LogitEdit& edit :
         std::span(processing->edits() + processed.first_edit, processed.edit_count)) {
      const int64_t column = edit.token - held.begin;
      if (column >= 0 && column < held.size()) row[column] = edit_logit(row[column], edit, request.sampling);
    }
    if (processed.mask == ProcessedRow::no_mask) return;
    const uint32_t* mask = processing->masks() + processed.mask;
    for (int64_t column = 0; column < held.size(); ++column) {
      if (!mask_allows(mask, static_cast<int32_t>(held.begin + column))) row[column] = masked_logit;
    }
  });
}

void sample_cpu(const CpuContext& cpu, const Args<op::Sample>& args) {
  const auto& in = args.in;
  for_each_logit_row(
      cpu, args, {0, args.op.vocabulary}, [&](int64_t index, const StepRow& request, CpuLogitRow& row) {
        if (in.results && settling_exchange(request) != Exchange::logits) return;
        sample_whole_row(row, position_of_row(in.positions, request),
                         {request, in.slots.as<Slot>(), args.out.results.as<RowResult>()[index]});
      });
}

void rescore_cpu(const CpuContext& cpu, const Args<op::Rescore>& args) {
  for_each_logit_row(
      cpu, args, {0, args.op.vocabulary}, [&](int64_t index, const StepRow& request, CpuLogitRow& row) {
        if (needs_rescoring(request, args.in.logits_processing.as<LogitsProcessingHeader>()->rows()[index]))
          rescore_row(row, request, args.out.results.as<RowResult>()[index]);
      });
}

void propose_tokens_cpu(const CpuContext& cpu, const Args<op::ProposeTokens>& args) {
  for_each_logit_row(cpu, args, args.op.tokens,
                     [&](int64_t index, const StepRow& request, CpuLogitRow& shard) {
                       propose_tokens(shard, request, position_of_row(args.in.positions, request),
                                      args.out.proposals.as<Proposal>()[index]);
                     });
}

void choose_tokens_cpu(const CpuContext& cpu, const Args<op::ChooseTokens>& args) {
  const auto& in = args.in;
  const auto& out = args.out;
  for_each_logit_row(cpu, args, args.op.tokens,
                     [&](int64_t index, const StepRow& request, CpuLogitRow& shard) {
                       choose_token(shard, per_rank<Proposal>(in.proposals, out.results.rows).row(index),
                                    position_of_row(in.positions, request),
                                    {request, in.slots.as<Slot>(), out.results.as<RowResult>()[index]},
                                    out.tallies.as<Tally>()[index]);
                     });
}

void choose_in_nucleus_cpu(const CpuContext&, const Args<op::ChooseInNucleus>& args) {
  const auto& in = args.in;
  const MatrixView& results = args.out.results;
  for (int32_t index = 0; index < in.counts.as<StepCounts>()->sampled_rows; ++index) {
    choose_in_nucleus(per_rank<Tally>(in.tallies, results.rows).row(index),
                      {in.rows.as<StepRow>()[index], in.slots.as<Slot>(), results.as<RowResult>()[index]});
  }
}

}  // namespace infer_dist::kernels
