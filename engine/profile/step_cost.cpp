#include "engine/profile/step_cost.h"

#include <algorithm>
#include <cmath>

#include "core/program/backend.h"
#include "engine/plan/buckets.h"

namespace infer_dist {
namespace {

int64_t row_bytes(const MatrixType& type) { return type.columns * size_of(type.dtype); }

int64_t weight_bytes(const Graph& graph, const Node& node) {
  int64_t bytes = 0;
  for (const ValueId input : node.inputs) {
    if (graph.value(input).storage == Storage::weight) bytes += graph.value(input).weight.bytes();
  }
  return bytes;
}

// Of a token's key and value in the cache that an attention node reads.
int64_t cached_token_bytes(const Graph& graph, const Node& attention) {
  return 2 * row_bytes(graph.value(attention.inputs[1]).type) /
         std::get<op::Attention>(attention.op).shape.page_size;
}

int64_t keys_read(const Step& step, int32_t window) {
  int64_t keys = 0;
  for (const StepSequence& sequence : step.sequences)
    keys += sequence.token_count + (window > 0 ? std::min(sequence.start, window - 1) : sequence.start);
  return keys;
}

int64_t query_key_pairs(const Step& step, int32_t window) {
  int64_t pairs = 0;
  for (const StepSequence& sequence : step.sequences) {
    for (int32_t keys = sequence.start + 1; keys <= sequence.start + sequence.token_count; ++keys)
      pairs += window > 0 ? std::min(keys, window) : keys;
  }
  return pairs;
}

// The host does not see the routes, so this is the share of a weight that they reach if they are even.
double share_of_experts(const Dim& routes, int32_t experts, const Bucket& counts) {
  const auto rows = static_cast<double>(row_count({routes.extent}, counts));
  return 1 - std::pow(1 - static_cast<double>(routes.factor) / experts, rows);
}

// What the sizes of a node's operands do not tell.
Cost inner_cost(const Graph& graph, const Node& node, const Step& step) {
  const auto type = [&](size_t input) { return graph.value(node.inputs[input]).type; };
  const Bucket counts = BucketSet::exact(step);
  if (is_dense_product(node.op))
    return {.flops = 2 * row_count(type(0).rows, counts) * type(1).rows.factor * type(1).columns};
  if (const auto* linear = expert_product(node.op)) {
    const int64_t elements = expert_matrices(node) * type(2).columns * linear->outputs * type(0).columns;
    const auto bytes = static_cast<double>(weight_bytes(graph, node));
    return {std::llround(bytes * share_of_experts(type(1).rows, linear->experts, counts)),
            2 * row_count(type(1).rows, counts) * elements / linear->experts};
  }
  if (std::holds_alternative<op::AppendKv>(node.op))
    return {2 * type(0).columns * size_of(type(3).dtype) * counts.tokens};
  if (std::holds_alternative<op::RotaryAppend>(node.op))
    return {2 * type(3).columns * size_of(type(6).dtype) * counts.tokens};
  if (const auto* attention = std::get_if<op::Attention>(&node.op)) {
    const int32_t window = attention->shape.window;
    return {keys_read(step, window) * cached_token_bytes(graph, node),
            4 * query_key_pairs(step, window) * type(0).columns};
  }
  return {};
}

}  // namespace

int64_t expert_matrices(const Node& node) {
  const int64_t inputs = std::ssize(node.inputs);
  return std::holds_alternative<op::ExpertLinear>(node.op) ? inputs - 3 : (inputs - 4) / 2;
}

Cost& Cost::operator+=(const Cost& other) {
  bytes += other.bytes;
  flops += other.flops;
  return *this;
}

Cost cost_of(const Graph& graph, std::span<const NodeId> nodes, const Step& step) {
  const Bucket counts = BucketSet::exact(step);
  const auto made_here = [&](ValueId id) {
    return std::ranges::count(nodes, graph.value(graph.owner(id)).producer) > 0;
  };
  const auto is_state = [&](ValueId id) { return graph.value(graph.owner(id)).storage == Storage::state; };
  Cost cost;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = graph.node(nodes[index]);
    cost += inner_cost(graph, node, step);
    const bool picks_rows =
        std::holds_alternative<op::Embedding>(node.op) || std::holds_alternative<op::SelectRows>(node.op);
    for (const ValueId input : node.inputs) {
      const bool is_of_experts =
          expert_product(node.op) != nullptr && graph.value(input).storage == Storage::weight;
      if (is_of_experts || is_state(input) || made_here(input)) continue;
      const MatrixType& type = graph.value(input).type;
      const Dim rows = picks_rows ? graph.value(node.outputs[0]).type.rows : type.rows;
      cost.bytes += row_count(rows, counts) * row_bytes(type);
    }
    // In a chain, only the next node reads a node's last output.
    for (const ValueId output :
         std::span(node.outputs).first(node.outputs.size() - (index + 1 < nodes.size()))) {
      const MatrixType& type = graph.value(output).type;
      if (!is_state(output)) cost.bytes += row_count(type.rows, counts) * row_bytes(type);
    }
  }
  return cost;
}

ReadFloor::ReadFloor(const Graph& graph) {
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    if (std::holds_alternative<op::Embedding>(node.op)) {
      embedding_row_ += row_bytes(graph.value(node.inputs[1]).type);
      continue;
    }
    const int64_t bytes = weight_bytes(graph, node);
    if (const auto* linear = expert_product(node.op)) {
      mixtures_.push_back({graph.value(node.inputs[1]).type.rows, linear->experts, bytes});
    } else {
      weights_ += bytes;
    }
    if (const auto* attention = std::get_if<op::Attention>(&node.op)) {
      auto window = std::ranges::find(windows_, attention->shape.window, &Window::keys);
      if (window == windows_.end()) window = windows_.insert(window, {attention->shape.window});
      window->bytes_of_token += cached_token_bytes(graph, node);
    }
  }
}

int64_t ReadFloor::bytes(const Step& step) const {
  int64_t total = weights_ + embedding_row_ * std::ssize(step.token_ids);
  for (const Mixture& mixture : mixtures_) {
    total += std::llround(static_cast<double>(mixture.bytes) *
                          share_of_experts(mixture.routes, mixture.experts, BucketSet::exact(step)));
  }
  for (const Window& window : windows_) total += window.bytes_of_token * keys_read(step, window.keys);
  return total;
}

}  // namespace infer_dist
