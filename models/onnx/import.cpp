#include "models/onnx/import.h"

#include <algorithm>

#include "core/base/format.h"
#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

void require_declared_type(const OnnxPort& port, const TensorType& given) {
  const auto fits = [](const OnnxDim& declared, int64_t size) {
    return declared.size < 0 || declared.size == size;
  };
  if (given.dtype != port.dtype || (port.shape && !std::ranges::equal(*port.shape, extents_of(given), fits)))
    throw InputError("input {} is {}, but the model takes {}", quote(port.name), describe(given),
                     port.describe());
}

std::string list_inputs(const OnnxModel& model) {
  std::string text;
  for (const OnnxPort& port : model.inputs) {
    if (!model.initializers.contains(port.name))
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", quote(port.name), port.describe());
  }
  return text.empty() ? "no inputs" : text;
}

// A cache is updated in place. Another reader would see its old or its new elements, as the order fell.
void require_private_cache(const OnnxModel& model, const OnnxNode& node, const std::string& cache) {
  const auto refuse = [&](const char* rule) {
    throw InputError("node {} ({}): its cache {} {}", quote(node.name), node.type, quote(cache), rule);
  };
  if (std::ranges::count(model.inputs, cache, &OnnxPort::name) == 0 || model.initializers.contains(cache))
    refuse("must be an input of the graph, without an initializer");
  int64_t readers = std::ranges::count(model.outputs, cache, &OnnxPort::name);
  for (const OnnxNode& other : model.nodes) {
    if (other.type != "Shape" && other.type != "Size") readers += std::ranges::count(other.inputs, cache);
  }
  if (readers > 1) refuse("is updated in place, so nothing else may read it; use the node's outputs instead");
}

class OnnxImporter {
 public:
  OnnxImporter(const OnnxModel& model, const OnnxRequest& request, const Evaluator& evaluate)
      : model_(model), state_{.request = request, .evaluate = evaluate} {}

  ImportedGraph run() && {
    add_inputs();
    for (const auto& [name, tensor] : model_.initializers) {
      graph().set_scope(name);
      if (!values_.contains(name)) values_[name] = state_.widened(Tensor::constant(graph(), tensor));
    }
    for (const OnnxNode& node : model_.nodes) lower(node);
    std::vector<GraphOutput> outputs;
    for (const OnnxPort& port : model_.outputs) {
      graph().set_scope(port.name);
      const Tensor value = values_.at(port.name);
      if (value.dtype() != state_.computed_dtype(port.dtype))
        throw InputError("output {} is declared as {}, but is computed as {}", quote(port.name),
                         port.describe(), describe(value.type()));
      outputs.push_back({port.name, value.cast(port.dtype).id()});
    }
    for (const Tensor& index : state_.farthest_indices) outputs.push_back({"index check", index.id()});
    graph().set_outputs(std::move(outputs));
    return {std::move(graph()), std::move(state_.checks)};
  }

 private:
  Graph& graph() { return state_.graph; }

  void add_inputs() {
    const OnnxRequest& request = state_.request;
    for (const auto& [name, type] : request.types) {
      if (std::ranges::count(model_.inputs, name, &OnnxPort::name) == 0)
        throw InputError("the model has no input {}; it takes {}", quote(name), list_inputs(model_));
    }
    for (const OnnxPort& port : model_.inputs) {
      const auto given = request.types.find(port.name);
      if (given == request.types.end()) {
        if (model_.initializers.contains(port.name)) continue;
        throw InputError("input {} is missing; the model takes {}", quote(port.name), list_inputs(model_));
      }
      require_declared_type(port, given->second);
      if (given->second.shape.size() > max_axes)
        throw InputError("input {} has more than {} axes", quote(port.name), max_axes);
      graph().set_scope(port.name);
      const auto value = request.values.find(port.name);
      values_[port.name] = state_.widened(
          value != request.values.end() ? Tensor::constant(graph(), value->second)
          : given->second.elements({}) == 0
              ? Tensor::constant(graph(), HostTensor::zeros(port.dtype, extents_of(given->second)))
              : Tensor(graph(), graph().add_input(port.name, given->second)));
    }
  }

  void lower(const OnnxNode& node) {
    if (node.type == "AttentionKVCache" && node.inputs.size() >= 2) {
      for (const size_t at : {0, 1}) require_private_cache(model_, node, node.inputs[at]);
    }
    graph().set_scope(node.name);
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Tensor() : values_.at(name));
    try {
      OnnxCall call(node, std::move(inputs), state_);
      const std::vector<Tensor> results = onnx_lowerings().at(node.type)(call).tensors;
      call.require_all_read();
      for (size_t at = 0; at < node.outputs.size(); ++at) {
        if (node.outputs[at].empty()) continue;
        if (at >= results.size() || !results[at]) throw Error("its output {} is not supported", at);
        values_[node.outputs[at]] = results[at];
      }
    } catch (const NeedsInputValues&) {
      throw;
    } catch (const Error& error) {
      // The graph's own errors begin with the node's name too.
      std::string_view cause = error.what();
      if (const std::string prefix = fmt::format("node {}: ", node.name); cause.starts_with(prefix))
        cause.remove_prefix(prefix.size());
      throw InputError("node {} ({}): {}", quote(node.name), node.type, cause);
    }
  }

  const OnnxModel& model_;
  OnnxImportState state_;
  std::map<std::string, Tensor> values_;
};

}  // namespace

void IndexCheck::require_valid(int64_t farthest) const {
  if (farthest >= -length && farthest < length) return;
  if (message != nullptr) throw InputError("node {}: {}", quote(node), message);
  // Where negative indices are not valid, they were moved down by the length, out of the range above.
  throw InputError("node {}: index {} is out of range for a length of {}", quote(node),
                   farthest < 0 && !counts_from_end ? farthest + length : farthest, length);
}

ImportedGraph import_onnx(const OnnxModel& model, const OnnxRequest& request, const Evaluator& evaluate) {
  return OnnxImporter(model, request, evaluate).run();
}

bool has_collectives(const OnnxModel& model) { return std::ranges::any_of(model.nodes, is_onnx_collective); }

std::set<std::string> state_inputs(const OnnxModel& model) {
  std::set<std::string> names;
  for (const OnnxNode& node : model.nodes) {
    if (node.type != "AttentionKVCache" || node.inputs.size() < 2) continue;
    for (const OnnxPort& port : model.inputs) {
      if (port.name == node.inputs[0] || port.name == node.inputs[1]) names.insert(port.name);
    }
  }
  return names;
}

}  // namespace infer_dist::models
