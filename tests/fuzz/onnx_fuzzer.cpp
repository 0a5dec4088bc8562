// An input is an ONNX file. It is imported with a length of 3 for each symbolic dimension, and if it is
// small, compiled and run on inputs of ones. It is also sharded, for the second of two ranks.

#include "engine/graph/graph_plan.h"
#include "engine/graph/host_evaluator.h"
#include "kernels/backends/cpu_backend.h"
#include "models/onnx/import.h"
#include "tests/fuzz/fuzz_target.h"

namespace infer_dist {
namespace {

constexpr int64_t most_fuzzed_elements = 1 << 16;

HostTensor ones_for(const models::OnnxPort& port) {
  Extents shape;
  for (const models::OnnxDim& dim : port.shape.value_or(std::vector<models::OnnxDim>()))
    shape.push_back(dim.size < 0 ? 3 : dim.size);
  if (count_elements(shape) > most_fuzzed_elements) throw InputError("the input is too large to fuzz");
  HostTensor ones = HostTensor::zeros(port.dtype, shape);
  for (int64_t i = 0; i < ones.elements(); ++i)
    store_scalar(ones.data.get(), port.dtype, i, convert_scalar({1}, DType::int64, port.dtype));
  return ones;
}

void fuzz_onnx(std::string_view input) {
  static const Evaluator evaluate = engine::make_host_evaluator(1);
  static const std::unique_ptr<Backend> cpu = kernels::make_cpu_backend(1);
  const models::OnnxModel model = models::parse_onnx(input, std::nullopt);
  models::OnnxRequest request;
  std::map<std::string, HostTensor> given;
  for (const models::OnnxPort& port : model.inputs) {
    const HostTensor& ones = given[port.name] = ones_for(port);
    request.types[port.name] = ones.type();
    if (ones.shape.size() <= 1) request.values[port.name] = ones;
  }
  Graph graph = models::import_onnx(model, request, evaluate).graph;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (graph.type(id).elements({}) > most_fuzzed_elements) return;
  }

  Graph shard = graph;
  engine::optimize_graph(shard, {DType::float16, true, {tensor_group, 1, 2}}, evaluate);
  engine::ResidentConstants constants(*cpu, evaluate);
  engine::GraphPlan plan(graph, {}, evaluate, constants, *cpu, {});
  for (size_t at = 0; at < graph.outputs().size(); ++at) {
    for (const Graph* compiled : {&std::as_const(shard), &plan.graph()}) {
      require_property(
          compiled->type(compiled->outputs().at(at).value) == graph.type(graph.outputs()[at].value),
          "the passes keep the outputs' types");
    }
  }
  std::vector<void*> addresses;
  for (const ValueId id : graph.inputs()) addresses.push_back(given.at(graph.value(id).name).data.get());
  plan.launch(addresses, false);
}

}  // namespace

FuzzTarget onnx_fuzz_target() { return {read_seeds("tests/fixtures/onnx", "-new.onnx"), fuzz_onnx}; }

}  // namespace infer_dist
