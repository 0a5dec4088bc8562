#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/blocks/block.h"
#include "models/layer_state.h"
#include "models/quantization.h"

namespace infer_dist::models {

// What the engine and the launcher know of a model, apart from its graph.
struct ModelInfo {
  std::string family;  // the config's model_type
  int32_t vocabulary = 0;
  int32_t max_positions = 0;
  // With LongRoPE, a sequence that grows past this length is recomputed with the long frequencies. 0 without
  // LongRoPE.
  int32_t short_context = 0;
  std::optional<DType> dtype;  // the config's dtype or torch_dtype
  std::optional<QuantScheme> quantization;
  // For the user: parts of the model's files that have no effect, here or in transformers.
  std::vector<std::string> warnings;
};

// One way in which a family's checkpoints name their tensors. Module names leave out the `.weight`.
struct Naming {
  std::string prefix;  // before every module but the LM head
  std::string embedding;
  std::string head = "lm_head";
};

// The attention heads of one layer. With GQA, `kv` is a divisor of `query`.
struct HeadShape {
  int32_t query = 0;
  int32_t kv = 0;
  int32_t size = 0;

  int64_t query_width() const { return int64_t{query} * size; }
  int64_t kv_width() const { return int64_t{kv} * size; }
};

struct DecoderLayer {
  HeadShape heads;  // the attention heads, which tensor parallelism splits over the ranks
  LayerState state;
  ModelBlock forward;  // hidden states -> hidden states
};

// A causal language model, as its family put it together from blocks.
struct ModelSpec : ModelInfo {
  std::vector<Naming> namings;  // the one that matches the checkpoint is used; the first for random weights
  ModelBlock embedding;         // token ids -> hidden states
  std::vector<DecoderLayer> layers;
  ModelBlock head;  // hidden states -> float32 logits

  // The largest tensor-parallel size: each rank needs at least one query head in every layer.
  int32_t most_tensor_ranks() const {
    return std::ranges::min_element(layers, {}, [](const DecoderLayer& layer) { return layer.heads.query; })
        ->heads.query;
  }
};

// Reads the text of config.json and, if the model has one, of ModelOpt's hf_quant_config.json. Throws an
// InputError for an unknown family, or for a setting that the family does not implement.
ModelSpec read_model_spec(std::string_view config_json, std::string_view modelopt_json = {});

}  // namespace infer_dist::models
