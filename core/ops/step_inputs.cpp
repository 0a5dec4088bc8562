#include "core/ops/step_inputs.h"

namespace infer_dist {

StepInputs<TensorType> step_input_types() {
  return {.counts = record_type<StepCounts>(1),
          .sequences = record_type<StepSequence>(symbol::sequences),
          .token_ids = integer_per(symbol::tokens),
          .rows = record_type<StepRow>(symbol::logit_rows),
          .new_pages = integer_per(symbol::unknown),
          .logits_processing = blob_type()};
}

StepInputs<ValueId> step_inputs(Graph& graph) {
  const std::vector<const char*> names = list_operands<const char*>(step_input_names);
  const std::vector<TensorType> types = list_operands<TensorType>(step_input_types());
  return make_operands<StepInputs<ValueId>>([&](size_t position) {
    const ValueId known = graph.find_input(names[position]);
    return known != no_value ? known : graph.add_input(names[position], types[position]);
  });
}

std::string attention_plan_name(int64_t index) { return fmt::format("attention_plan.{}", index); }

Sizes sizes_of(const Bucket& bucket, Sizes sizes) {
  sizes.set(symbol::tokens, bucket.tokens);
  sizes.set(symbol::sequences, bucket.sequences);
  sizes.set(symbol::logit_rows, bucket.logit_rows);
  sizes.set(symbol::query_length, bucket.decode_only ? 1 : bucket.tokens);
  return sizes;
}

}  // namespace infer_dist
