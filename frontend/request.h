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

// The thinking that may come before a chat's answer. Constraints hold for the answer only.
struct ReasoningBlock {
  // Each marker is one token. The texts are static.
  std::string_view open_text;
  std::string_view close_text;
  int32_t open_token = 0;
  int32_t close_token = 0;
  // True: the output begins inside the block. False: it may open one, with nothing but white space before.
  bool begins_inside = false;
};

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
  // Absent without a reasoning parser, and when the prompt has closed the block. Set with the prompt.
  std::optional<ReasoningBlock> reasoning;
};

struct RequestBody {
  const nlohmann::json& fields;
  std::string_view text;  // the same object as it was written, which has the order of its keys
};

// Reads the body of a /v1/completions request, or throws RequestError. `custom_id` seeds a request that
// has no seed.
CompletionRequest parse_completion_request(const RequestBody& given, std::string_view custom_id,
                                           const ModelContext& context, GeneratorLimits limits);

}  // namespace infer_dist
