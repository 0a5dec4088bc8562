#pragma once

#include "models/config.h"
#include "models/model_spec.h"

// One function for each `model_type`. It reads the config, with transformers' defaults for absent keys, and
// puts the model together from blocks. families.cpp has the table that finds it.

namespace infer_dist::models {

ModelSpec make_bloom(const Config& config);
ModelSpec make_gemma2(const Config& config);
ModelSpec make_gemma3(const Config& config);
ModelSpec make_gemma3_text(const Config& config);
ModelSpec make_gpt2(const Config& config);
ModelSpec make_gpt_neox(const Config& config);
ModelSpec make_granite(const Config& config);
ModelSpec make_llama(const Config& config);
ModelSpec make_mistral(const Config& config);
ModelSpec make_mixtral(const Config& config);
ModelSpec make_olmo2(const Config& config);
ModelSpec make_olmo3(const Config& config);
ModelSpec make_phi3(const Config& config);
ModelSpec make_qwen2(const Config& config);
ModelSpec make_qwen3(const Config& config);
ModelSpec make_qwen3_moe(const Config& config);
ModelSpec make_smollm3(const Config& config);

}  // namespace infer_dist::models
