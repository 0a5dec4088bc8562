#pragma once

#include "models/config.h"
#include "models/decoder_spec.h"

// Each family fills a spec from its config, with transformers' defaults for absent keys.

namespace infer_dist {

DecoderSpec describe_bloom(const Config& config);
DecoderSpec describe_gemma2(const Config& config);
DecoderSpec describe_gemma3(const Config& config);
DecoderSpec describe_gemma3_text(const Config& config);
DecoderSpec describe_gpt2(const Config& config);
DecoderSpec describe_llama(const Config& config);
DecoderSpec describe_mistral(const Config& config);
DecoderSpec describe_mixtral(const Config& config);
DecoderSpec describe_phi3(const Config& config);
DecoderSpec describe_qwen2(const Config& config);
DecoderSpec describe_qwen3(const Config& config);
DecoderSpec describe_qwen3_moe(const Config& config);

}  // namespace infer_dist
