#include "models/common_config.h"

#include "core/base/format.h"
#include "core/ops/moe.h"

namespace infer_dist::models {

HeadShape read_mha_heads(const Config& config, const std::string& key, int32_t fallback,
                         int32_t hidden_size) {
  const int32_t heads = config.count(key, fallback, most_heads);
  if (hidden_size % heads != 0)
    config.refuse(key, "but must divide the hidden size, " + std::to_string(hidden_size));
  return {heads, heads, hidden_size / heads};
}

int32_t read_window(const Config& config, int32_t fallback) {
  return config.is_null("sliding_window") ? 0 : config.count("sliding_window", fallback);
}

std::vector<int32_t> read_layer_windows(const Config& config, int32_t layers, int32_t window,
                                        const std::function<bool(int32_t layer)>& slides) {
  std::vector<std::string> types;
  if (config.has("layer_types")) types = config.texts("layer_types", layers);
  for (const std::string& type : types) {
    if (type != "sliding_attention" && type != "full_attention")
      config.refuse("layer_types", "but its " + quote(type) + " is not supported");
  }
  std::vector<int32_t> windows(layers);
  for (int32_t layer = 0; layer < layers; ++layer) {
    if (types.empty() ? !slides(layer) : types[layer] != "sliding_attention") continue;
    if (window == 0)
      config.refuse("sliding_window", "but gives no window to the layers of type sliding_attention");
    windows[layer] = window;
  }
  return windows;
}

op::Activation read_activation(const Config& config, const std::string& key, const std::string& fallback) {
  using enum ActivationFunction;
  const std::string name = config.text(key, fallback);
  if (name == "silu" || name == "swish") return {silu};
  if (name == "gelu") return {gelu};
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh") return {gelu_tanh};
  if (name == "relu") return {relu};
  config.refuse(key, "which is not supported");
}

MoeRouting read_routing(const Config& config, MoeRouting defaults) {
  const std::string count_key = config.either("num_experts", "num_local_experts");
  defaults.experts = config.count(count_key, defaults.experts, op::Route::max_experts);
  defaults.top_k = config.count("num_experts_per_tok", defaults.top_k, op::Route::max_top_k);
  if (defaults.top_k > defaults.experts)
    config.refuse("num_experts_per_tok", "but must not exceed " + count_key);
  return defaults;
}

void refuse_unsupported_settings(const Config& config) {
  if (config.object("per_layer_config")) config.refuse("per_layer_config", "which is not supported");
  constexpr auto only_causal = "but only causal attention is supported";
  if (!config.flag("is_causal", true)) config.refuse("is_causal", only_causal);
  if (config.flag("use_bidirectional_attention", false))
    config.refuse("use_bidirectional_attention", only_causal);
}

}  // namespace infer_dist::models
