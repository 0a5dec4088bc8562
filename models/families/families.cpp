#include "models/families/families.h"

#include <algorithm>
#include <array>

#include "models/blocks/parts.h"
#include "models/families/architectures.h"
#include "models/quantization.h"

namespace infer_dist {
namespace {

struct Family {
  std::string_view model_type;
  DecoderSpec (*describe)(const Config&);
};

constexpr auto families = std::to_array<Family>({
    {"bloom", describe_bloom},
    {"gemma2", describe_gemma2},
    {"gemma3", describe_gemma3},
    {"gemma3_text", describe_gemma3_text},
    {"gpt2", describe_gpt2},
    {"llama", describe_llama},
    {"ministral", describe_mistral},
    {"mistral", describe_mistral},
    {"mixtral", describe_mixtral},
    {"phi3", describe_phi3},
    {"qwen2", describe_qwen2},
    {"qwen3", describe_qwen3},
    {"qwen3_moe", describe_qwen3_moe},
});

}  // namespace

DecoderSpec read_decoder_spec(std::string_view config_json, std::string_view modelopt_json) {
  const Config config(config_json);
  const std::string model_type = config.text("model_type");
  const auto* family = std::ranges::find(families, model_type, &Family::model_type);
  if (family == families.end()) {
    std::string known;
    for (const Family& other : families) known.append(known.empty() ? "" : ", ").append(other.model_type);
    config.refuse("model_type", "which is not supported; these are: " + known);
  }
  require_generating_architecture(config);
  refuse_foreign_settings(config);

  DecoderSpec spec = family->describe(config);
  spec.family = model_type;
  spec.dtype = parse_dtype(config.text("dtype", config.text("torch_dtype", "")));
  spec.quantization = read_quantization(config);
  if (!spec.quantization && !modelopt_json.empty())
    spec.quantization = read_modelopt_quantization(Config(modelopt_json, "hf_quant_config.json"));
  for (LayerSpec& layer : spec.layers) {
    if (layer.window >= spec.max_positions) layer.window = 0;  // no key ever leaves it
  }
  return spec;
}

}  // namespace infer_dist
