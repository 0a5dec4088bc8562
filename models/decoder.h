#pragma once

#include "core/ir/graph.h"
#include "core/ir/weight_source.h"
#include "models/decoder_spec.h"

namespace infer_dist {

struct DecoderSettings {
  DType activations = DType::float32;  // and of the weights that are vectors
  bool float8_cache = false;
  std::optional<DType> matrices;  // unset: each as it is stored, as those in e4m3 always are
  int32_t page_size = 16;
  int32_t context_length = 0;
  // Of a pipeline stage: its layers, and its rank in the pipeline's group.
  std::optional<Range> layers;
  int32_t stage = 0;
};

// The whole model, unsharded and unfused, from a step to its sampled tokens.
// `stored` tells how the tensors are named and typed; it is null for random weights.
// A stage receives the hidden states in place of the layers before its own, and sends them to those after.
Graph build_decoder(const DecoderSpec& spec, const DecoderSettings& settings, const WeightSource* stored);

// The weights that a graph uses.
std::vector<WeightSpec> weights_of(const Graph& graph);

// The tensors that those are made of, each in the type of its weight.
std::vector<TensorInfo> tensors_of(const Graph& graph);

// The pieces of the matrices that quantising changes: all but the embeddings, the head and the routers.
std::vector<WeightPiece> layer_matrices_of(const Graph& graph);

}  // namespace infer_dist
