#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generator.h"
#include "frontend/context.h"

namespace infer_dist {

// A completion request that has been checked and tokenised, with its defaults filled in.
struct CompletionRequest {
  std::vector<int32_t> prompt;
  std::string prompt_text;  // kept for `echo`, when `prompt` is the whole of a text
  int64_t truncated_prompt_tokens = 0;
  int32_t max_tokens = 0;   // already cut to the context
  SamplingParams sampling;  // its seed is the request's, from which the samples' seeds derive
  int32_t samples = 1;
  std::vector<std::string> stop;
  std::vector<int32_t> stop_token_ids;  // sorted; with the end-of-sequence ids, unless those are ignored
  bool echo = false;
  std::optional<int32_t> logprobs;
  std::optional<int32_t> score_from;  // the first prompt token that is scored, if any is
  bool return_token_ids = false;
  bool skip_special_tokens = true;
};

// Reads the body of a /v1/completions request, or throws RequestError. `custom_id` seeds a request that
// has no seed.
CompletionRequest parse_completion_request(const nlohmann::json& body, std::string_view custom_id,
                                           const ModelContext& context, GeneratorLimits limits);

// False for the fields that parse_completion_request passes over, which deserve a warning.
bool is_request_field(std::string_view name);

}  // namespace infer_dist
