#include "core/ops/step.h"

#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {

BeginStep::Outputs<OutputType> BeginStep::infer(const Inputs<InputType>& in) const {
  const StepInputs<TensorType> step = step_input_types();
  expect(in.slots == slots_type(), "it needs the slots");
  expect(in.counts == step.counts && in.sequences == step.sequences && in.token_ids == step.token_ids,
         "it needs the step's counts, sequences and tokens");
  const TensorType per_token = integer_per(symbol::tokens);
  return {per_token, per_token, per_token, integer_per(symbol::sequences)};
}

void BeginStep::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

MapPages::Outputs<OutputType> MapPages::infer(const Inputs<InputType>& in) const {
  const StepInputs<TensorType> step = step_input_types();
  expect(in.page_table.dtype == DType::int32 && in.page_table.rows() == symbol::slots,
         "it needs a page table");
  expect(in.kv_lengths == integer_per(symbol::sequences), "it needs the KV lengths");
  expect(in.counts == step.counts && in.sequences == step.sequences && in.new_pages == step.new_pages,
         "it needs the step's counts, sequences and new pages");
  return {in_place(in.page_table), integer_per(symbol::tokens)};
}

void MapPages::partition(Partitioner& p, const Inputs<ValueId>&) const { p.replicate(); }

std::string MapPages::attributes() const { return fmt::format("cache_group={}", cache_group); }

}  // namespace infer_dist::op
