#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/graph/ops.h"

namespace infer_dist {

// A linear layer of the checkpoint: the tensors `name`.weight and, if it has one, `name`.bias.
struct Projection {
  std::string name;
  bool bias = false;
  bool transposed = false;  // stored as [in, out]
  // For one that shares its tensors with others: how many outputs they hold, and where its own begin.
  int64_t stored_outputs = 0;
  int64_t first_output = 0;
};

struct LayerSpec {
  std::string attention_norm;
  Projection query;
  Projection key;
  Projection value;
  Projection output;
  int32_t window = 0;  // 0: none
  float attention_scale = 1;
  std::vector<float> rotary_frequencies;  // empty: no rotary embedding

  std::string mlp_norm;
  std::optional<Projection> gate;
  Projection up;
  Projection down;
};

// A decoder-only transformer with pre-norm layers. Tensors are named without their `.weight`.
struct DecoderSpec {
  std::string family;
  int32_t vocabulary = 0;
  int32_t hidden_size = 0;
  int32_t mlp_width = 0;
  int32_t query_heads = 0;
  int32_t kv_heads = 0;
  int32_t head_size = 0;
  int32_t max_positions = 0;
  std::optional<DType> dtype;  // as published

  op::Norm norm;  // a centred one has biases
  op::Activation activation;

  // Put before every name but the head's, unless the checkpoint was saved without it.
  std::string prefix;
  std::string embedding;
  std::string position_embedding;  // empty: none
  std::vector<LayerSpec> layers;
  std::string final_norm;
  std::string head;  // empty: tied to the embedding
};

// From the text of config.json. An unknown family, or a setting that it cannot follow, is an InputError.
DecoderSpec read_decoder_spec(std::string_view config_json);

}  // namespace infer_dist
