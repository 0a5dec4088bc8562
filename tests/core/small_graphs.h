#pragma once

#include <fmt/core.h>

#include <map>
#include <string>

#include "core/ops/elementwise.h"
#include "core/ops/linear.h"
#include "core/ops/norm.h"
#include "core/ops/step_inputs.h"
#include "core/ops/view.h"
#include "core/passes/plan_memory.h"
#include "models/decoder.h"
#include "tests/support/test_target.h"

namespace infer_dist {

// Two layers with biases, 9 heads on 3 KV heads, and sizes that split unevenly.
inline Graph small_llama(bool tied = false) {
  const std::string config = fmt::format(
      R"({{"model_type": "llama", "vocab_size": 211, "hidden_size": 72, "intermediate_size": 100,
           "num_attention_heads": 9, "num_key_value_heads": 3, "num_hidden_layers": 2,
           "attention_bias": true, "mlp_bias": true, "tie_word_embeddings": {}}})",
      tied);
  return models::build_decoder(models::read_model_spec(config), {.context_length = 64}, nullptr).graph;
}

// Its tensors are transposed, and one of them holds Q, K and V.
inline Graph small_gpt2() {
  const auto* config = R"({"model_type": "gpt2", "vocab_size": 21, "n_embd": 72, "n_head": 9, "n_layer": 2,
                           "n_inner": 20, "n_positions": 64})";
  return models::build_decoder(models::read_model_spec(config), {.context_length = 64}, nullptr).graph;
}

inline ValueId add_matrix(Graph& graph, const std::string& name, int64_t rows, int64_t columns,
                          DType dtype = DType::float32) {
  return graph.add_weight(name, {dtype, rows, columns, {{name, {rows, columns}, {0, rows}, {0, columns}}}});
}

inline TensorType token_rows(int64_t columns, DType dtype = DType::float32) {
  return matrix_type(dtype, symbol::tokens, columns);
}

inline ValueId add_tokens(Graph& graph, const std::string& name, int64_t columns) {
  return graph.add_input(name, token_rows(columns));
}

// The op's name, or that of its variant, such as "add_norm": the first word of its label in a profile.
inline std::string variant_of(const Op& op, const std::vector<TensorType>& inputs) {
  const std::string label = op.label(inputs);
  return label.substr(0, label.find(' '));
}

// Counts the live nodes of each variant.
inline std::map<std::string, int> count_ops(const Graph& graph) {
  std::map<std::string, int> counts;
  for (const NodeId id : graph.live_nodes())
    ++counts[variant_of(graph.node(id).op, graph.types_of(graph.node(id).inputs))];
  return counts;
}

inline Sizes small_bounds(const Bucket& largest, int64_t pages = 5) {
  Sizes bounds = sizes_of(largest);
  bounds.set(symbol::slots, 4);
  bounds.set(symbol::pages, pages);
  return bounds;
}

}  // namespace infer_dist
