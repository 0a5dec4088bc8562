#include "engine/graph/host_evaluator.h"

#include "core/passes/sort.h"
#include "core/passes/tensor/assign_strides.h"
#include "core/passes/tensor/fold_constants.h"
#include "core/program/program.h"
#include "kernels/backends/cpu_backend.h"

namespace infer_dist::engine {

Evaluator make_host_evaluator(int threads) {
  const std::shared_ptr<Backend> cpu = kernels::make_cpu_backend(threads);
  return [cpu](const Graph& graph, ValueId id) {
    if (graph.value(id).storage == Storage::constant) return graph.value(id).constant;
    Graph part = extract_constant(graph, id);
    assign_strides(part);
    const std::vector<NodeId> order = sort_nodes(part);
    Program program(part, order, plan_memory(part, order, {}, *cpu), *cpu);
    const Sizes no_symbols;
    program.bind({&no_symbols, 1}, {});
    program.run(main_section, {});
    const Operand result = program.operand(part.outputs()[0].value);
    return HostTensor::copy_of(result.dtype, extents_of(result), result.data);
  };
}

}  // namespace infer_dist::engine
