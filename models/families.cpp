#include "models/families.h"

#include <algorithm>
#include <array>

namespace infer_dist {
namespace {

struct Family {
  std::string_view model_type;
  DecoderSpec (*describe)(const Config&);
};

constexpr std::array<Family, 2> families = {{
    {"gpt2", describe_gpt2},
    {"llama", describe_llama},
}};

}  // namespace

op::Activation read_activation(const Config& config, const std::string& key, const std::string& fallback) {
  using enum op::Activation::Function;
  const std::string name = config.text(key, fallback);
  if (name == "silu" || name == "swish") return {silu};
  if (name == "gelu") return {gelu};
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") return {gelu_tanh};
  if (name == "relu") return {relu};
  config.refuse(key, "which is not supported");
}

DecoderSpec read_decoder_spec(std::string_view config_json) {
  const Config config(config_json);
  const std::string model_type = config.text("model_type");
  const auto* family = std::ranges::find(families, model_type, &Family::model_type);
  if (family == families.end()) {
    std::string known;
    for (const Family& other : families) known.append(known.empty() ? "" : ", ").append(other.model_type);
    config.refuse("model_type", "which is not supported; these are: " + known);
  }
  if (config.has("quantization_config"))
    config.refuse("quantization_config", "but quantized models are not supported");

  DecoderSpec spec = family->describe(config);
  spec.family = model_type;
  spec.dtype = parse_dtype(config.text("dtype", config.text("torch_dtype", "")));
  return spec;
}

}  // namespace infer_dist
