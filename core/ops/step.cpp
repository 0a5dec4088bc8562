#include "core/ops/step.h"

#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

BeginStep::Outputs<OutputType> BeginStep::infer(const Inputs<InputType>& in) const {
  const StepInputs<TensorType> step = step_input_types();
  expect(in.slots == slots_type(), "slots must have a Slot record in each row");
  expect(in.counts == step.counts && in.sequences == step.sequences && in.token_ids == step.token_ids,
         "counts, sequences and token_ids must be the step's inputs of those names");
  const TensorType per_token = integer_per(symbol::tokens);
  return {per_token, per_token, per_token, integer_per(symbol::sequences)};
}

void BeginStep::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

MapPages::Outputs<OutputType> MapPages::infer(const Inputs<InputType>& in) const {
  const StepInputs<TensorType> step = step_input_types();
  expect(in.page_table.dtype == DType::int32 && in.page_table.rows() == symbol::slots,
         "the page table must be int32 with a row for each slot");
  expect(in.kv_lengths == integer_per(symbol::sequences), "kv_lengths must be int32[S, 1]");
  expect(in.counts == step.counts && in.sequences == step.sequences && in.new_pages == step.new_pages,
         "counts, sequences and new_pages must be the step's inputs of those names");
  return {in_place(in.page_table), integer_per(symbol::tokens)};
}

void MapPages::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string MapPages::attributes() const { return fmt::format("cache_group={}", cache_group); }

}  // namespace infer_dist::op
