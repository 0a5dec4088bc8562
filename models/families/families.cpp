#include "models/families/families.h"

#include <algorithm>
#include <array>

#include "models/common_config.h"
#include "models/families/architectures.h"
#include "models/quantization.h"

namespace infer_dist::models {
namespace {

struct Family {
  std::string_view model_type;
  ModelSpec (*make)(const Config&);
};

constexpr auto families = std::to_array<Family>({
    {"bloom", make_bloom},
    {"gemma2", make_gemma2},
    {"gemma3", make_gemma3},
    {"gemma3_text", make_gemma3_text},
    {"gpt2", make_gpt2},
    {"gpt_neox", make_gpt_neox},
    {"granite", make_granite},
    {"llama", make_llama},
    {"ministral", make_mistral},
    {"mistral", make_mistral},
    {"mixtral", make_mixtral},
    {"olmo2", make_olmo2},
    {"olmo3", make_olmo3},
    {"phi3", make_phi3},
    {"qwen2", make_qwen2},
    {"qwen3", make_qwen3},
    {"qwen3_moe", make_qwen3_moe},
    {"smollm3", make_smollm3},
});

}  // namespace

ModelSpec read_model_spec(std::string_view config_json, std::string_view modelopt_json) {
  const Config config(config_json);
  const std::string model_type = config.text("model_type");
  const auto* family = std::ranges::find(families, model_type, &Family::model_type);
  if (family == families.end()) {
    std::string known;
    for (const Family& other : families) known.append(known.empty() ? "" : ", ").append(other.model_type);
    config.refuse("model_type", "which is not supported; these are: " + known);
  }
  require_generating_architecture(config);
  refuse_unsupported_settings(config);

  ModelSpec spec = family->make(config);
  spec.family = model_type;
  spec.dtype = parse_dtype(config.text("dtype", config.text("torch_dtype", "")));
  spec.quantization = read_quantization(config);
  if (!spec.quantization && !modelopt_json.empty())
    spec.quantization = read_modelopt_quantization(Config(modelopt_json, "hf_quant_config.json"));
  // A sliding window that is at least as long as the model's context is the same as full attention. Marking
  // it so saves a cache group.
  for (DecoderLayer& layer : spec.layers) {
    if (layer.state.window >= spec.max_positions) layer.state.window = 0;
  }
  return spec;
}

}  // namespace infer_dist::models
