#include "models/families/families.h"
#include "models/families/llama_like.h"

namespace infer_dist::models {

// Llama with Q, K and V in one tensor, and the MLP's gate and up in another.
ModelSpec make_phi3(const Config& config) {
  LlamaOptions options = read_llama_options(
      config,
      {.vocabulary = 32064, .hidden_size = 3072, .mlp_width = 8192, .max_positions = 4096, .epsilon = 1e-5});
  options.windows.assign(options.layers, read_window(config, 0));
  // Early Phi-3 configs call LongRoPE "su" or "yarn".
  using enum RopeScaling;
  options.rope =
      read_rope(config, options.heads.size, options.info,
                {.fraction = 1,
                 .types = {{"default", none}, {"longrope", longrope}, {"su", longrope}, {"yarn", longrope}},
                 .original_length = 4096});

  return llama_like(options, [&](int32_t layer) {
    SelfAttention attention = llama_attention(options, layer);
    attention.qkv = split_qkv({llama_module(layer, "self_attn.qkv_proj")}, options.heads);
    Mlp mlp = llama_mlp(options, layer);
    const Projection gate_up{llama_module(layer, "mlp.gate_up_proj")};
    mlp.gate = gate_up.slice(2 * mlp.width, {{0, mlp.width}});
    mlp.up = gate_up.slice(2 * mlp.width, {{mlp.width, 2 * mlp.width}});
    return llama_layer(options, layer, attention, mlp);
  });
}

}  // namespace infer_dist::models
