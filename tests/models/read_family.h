#pragma once

#include "core/base/error.h"
#include "models/decoder.h"

// A family's settings end up in its graph, so these helpers read them back from there.

namespace infer_dist::models {

// From a config with only `fields` beside its model_type.
inline ModelSpec read_family(const std::string& family, const std::string& fields = "") {
  return read_model_spec(
      fmt::format(R"({{"model_type": "{}"{}{}}})", family, fields.empty() ? "" : ", ", fields));
}

// The graph of the model without its other layers.
inline Graph graph_of_layer(ModelSpec spec, size_t layer) {
  spec.layers = {spec.layers.at(layer)};
  return build_decoder(spec, {.context_length = 1}, nullptr).graph;
}

template <typename Kind>
std::vector<Kind> ops_of(const Graph& graph) {
  std::vector<Kind> ops;
  for (const NodeId id : graph.live_nodes()) {
    if (const auto found = graph.node(id).match<Kind>()) ops.push_back(found->op);
  }
  return ops;
}

// Empty if no constant's name has this ending.
inline std::vector<float> constant_of(const Graph& graph, std::string_view ending) {
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    const Value& value = graph.value(id);
    if (value.storage == Storage::constant && value.name.ends_with(ending)) return value.constant.floats();
  }
  return {};
}

// Empty for a layer without RoPE.
inline std::vector<float> frequencies_of(const ModelSpec& spec, size_t layer) {
  return constant_of(graph_of_layer(spec, layer), ".frequencies");
}

}  // namespace infer_dist::models
