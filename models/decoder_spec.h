#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ops/ops.h"

namespace infer_dist {

// A linear layer of the checkpoint: the tensors `name`.weight and, if it has one, `name`.bias.
struct Projection {
  std::string name;
  bool bias = false;
  bool transposed = false;  // stored as [in, out]
  // For one that shares its tensors with others: how many outputs they hold, and where its own begin.
  int64_t stored_outputs = 0;
  int64_t first_output = 0;
  // If those tensors go head by head: the outputs from the start of one of its heads to the next.
  int64_t head_stride = 0;
};

struct RotarySpec {
  std::vector<float> frequencies;       // one for each pair of a head's elements that turns; empty: no rotary
  std::vector<float> long_frequencies;  // if any, for a sequence with `long_context`
  float magnitude = 1;                  // a factor on the elements that turn

  auto operator<=>(const RotarySpec&) const = default;
};

// How a checkpoint names its tensors.
struct Naming {
  std::string prefix;  // of every name but the head's
  std::string head = "lm_head";
};

// What the layers with experts have in common. Each expert is a gated MLP without biases.
struct MixtureSpec {
  int32_t experts = 0;
  int32_t chosen = 0;  // by each token
  int32_t width = 0;
  bool among_chosen = false;  // as in op::Route
  // A layer's module, and those of each of its experts.
  std::string module = "mlp";
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

// Of a model whose checkpoint has matrices in e4m3.
struct QuantizationSpec {
  int32_t block = 0;  // of the inputs that share a scale; 0: all
};

// A norm with an empty name is absent.
struct LayerSpec {
  std::string attention_norm;
  Projection query;
  Projection key;
  Projection value;
  std::string query_norm;  // of each head, before the rotary embedding
  std::string key_norm;
  Projection output;
  std::string attention_output_norm;  // before the residual sum
  int32_t window = 0;                 // 0: none
  float attention_scale = 1;
  RotarySpec rotary;

  std::string mlp_norm;
  bool has_experts = false;  // in place of the next three
  std::optional<Projection> gate;
  Projection up;
  Projection down;
  std::string mlp_output_norm;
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
  int32_t short_context = 0;   // LongRoPE: longer sequences use `long_frequencies` throughout; 0 without it
  std::optional<DType> dtype;  // as published
  std::optional<QuantizationSpec> quantization;

  op::Norm norm;                 // a centred one has biases
  float norm_weight_offset = 0;  // added to the weights of RMS norms
  op::Activation activation;
  MixtureSpec mixture;
  float embedding_scale = 1;
  float attention_soft_cap = 0;  // 0: none
  float logit_soft_cap = 0;
  std::vector<float> alibi_slopes;  // by query head; empty: none

  // The first under which the checkpoint has the embedding counts, or else the first of all.
  std::vector<Naming> namings;
  std::string embedding;
  std::string position_embedding;  // empty: none
  std::string embedding_norm;      // likewise
  std::vector<LayerSpec> layers;
  std::string final_norm;
  bool tied_head = false;  // the embedding is also the head, unless the checkpoint has one

  // About parts of the model's files that have no effect here, just as they have none in transformers.
  std::vector<std::string> warnings;
};

// From the texts of config.json and, if the model has one, of NVIDIA's hf_quant_config.json. An unknown
// family, or a setting that it cannot follow, is an InputError.
DecoderSpec read_decoder_spec(std::string_view config_json, std::string_view modelopt_json = {});

}  // namespace infer_dist
