#include "core/passes/add_sampling.h"

#include "core/ops/sample.h"
#include "core/ops/step_inputs.h"

namespace infer_dist {

void add_sampling(Graph& graph, ValueId logits, int32_t vocabulary, ValueId positions, ValueId slots) {
  const StepInputs<ValueId> step = step_inputs(graph);
  graph.enter_section(sampling_section::process_logits);
  const auto processed = graph.add("process_logits", op::ProcessLogits{{0, vocabulary}},
                                   {logits, step.counts, step.rows, step.logits_processing});

  graph.enter_section(sampling_section::draw);
  const ValueId drawn = graph.apply("sample", op::Sample{vocabulary},
                                    {processed.logits, positions, slots, step.counts, step.rows});

  // These two sections stay empty until Sample::partition fills them. Entering them here fixes their order.
  graph.enter_section(sampling_section::nucleus);
  graph.enter_section(sampling_section::whole_rows);

  graph.enter_section(sampling_section::rescore);
  const ValueId results =
      graph.apply("rescore", op::Rescore{vocabulary},
                  {processed.raw_logits, drawn, step.counts, step.rows, step.logits_processing});
  graph.set_outputs({{results_output, results}});
  graph.enter_section(main_section);
}

}  // namespace infer_dist
