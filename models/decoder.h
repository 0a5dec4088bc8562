#pragma once

#include "core/ir/graph.h"
#include "core/ir/weight_source.h"
#include "models/model_spec.h"

namespace infer_dist::models {

struct DecoderSettings {
  DType activations = DType::float32;  // also the type of biases and norm weights
  std::optional<DType> kv_dtype;       // the KV cache's dtype; unset: that of the activations
  std::optional<DType> matrices;       // the GEMM weights' dtype; unset: as stored. FP8 always stays FP8.
  int32_t page_size = 16;
  int32_t context_length = 0;
};

// The whole model, unsharded and unfused, from a step's inputs to its sampled tokens.
struct DecoderGraph {
  Graph graph;
  std::vector<ValueId> layer_inputs;  // the hidden states before each layer, where a pipeline may be cut
};

// `stored` tells how the checkpoint names and types its tensors. It is null for random weights.
DecoderGraph build_decoder(const ModelSpec& spec, const DecoderSettings& settings,
                           const WeightSource* stored);

// The weights that a graph's live nodes read.
std::vector<WeightSpec> weights_of(const Graph& graph);

// The checkpoint tensors that those weights are made of, each in the type of its weight.
std::vector<TensorInfo> tensors_of(const Graph& graph);

// The pieces of the matrices that --quantization converts: all but the embeddings, the head and the routers.
std::vector<WeightPiece> layer_matrices_of(const Graph& graph);

}  // namespace infer_dist::models
