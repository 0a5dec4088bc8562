#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generator.h"
#include "frontend/chat/tool_use.h"
#include "frontend/protocol/context.h"

namespace infer_dist {

// What only a chat has.
struct ChatSettings {
  std::optional<ToolUse> tool_use;  // absent unless the prompt offers tools
  bool continues_message = false;   // the output does not begin a new one
  std::string echoed_content;
  bool has_special_content =
      false;  // a message spells a special token, which stays text; `plan` counts these
};

// A completion or chat request that has been checked and tokenised, with its defaults filled in.
struct CompletionRequest {
  std::vector<int32_t> prompt;
  std::string prompt_text;  // kept for `echo`, when `prompt` is the whole of a text
  int64_t truncated_prompt_tokens = 0;
  int32_t max_tokens = 0;   // already cut to the context
  SamplingParams sampling;  // its seed is the request's, from which the samples' seeds derive
  std::vector<TokenBias> logit_bias;
  // As in SequenceRequest. All samples share them.
  std::shared_ptr<const TokenMask> allowed_tokens;
  std::shared_ptr<const TokenSequences> banned_sequences;
  int32_t min_tokens = 0;  // before which nothing stops a choice but `max_tokens`
  int32_t samples = 1;
  std::vector<std::string> stop;
  bool stop_is_default = false;  // `stop` comes from generation_config.json, and a constraint overrides it
  bool include_stop_str_in_output = false;
  std::vector<int32_t> stop_token_ids;  // sorted; with the end-of-sequence ids, unless those are ignored
  bool echo = false;
  // How many alternatives to list beside each token's log-probability; unset for no list at all.
  std::optional<int32_t> logprobs;
  std::optional<int32_t> prompt_logprobs;
  std::optional<int32_t> score_from;  // the first prompt token that is scored, if any is
  bool return_token_ids = false;
  bool skip_special_tokens = true;
  std::optional<ChatSettings> chat;
  // Absent without a reasoning parser, and when the prompt has closed the block. Set with the prompt.
  std::optional<ReasoningBlock> reasoning;
  std::shared_ptr<const std::string> grammar;  // null unless the output is constrained
  int64_t compiled_grammar_bytes = 0;

  // Null unless the output is searched for tool calls.
  const ToolUse* tool_use() const {
    return chat && chat->tool_use && chat->tool_use->format != nullptr ? &*chat->tool_use : nullptr;
  }

  // How many prompt tokens a result of several choices shows, since each choice has its own copy.
  int64_t repeated_prompt_tokens() const {
    const bool shown = echo || return_token_ids || (prompt_logprobs && !chat);
    return shown && samples > 1 ? samples * std::ssize(prompt) : 0;
  }

  // The tokens whose text the output goes on from. A new message is a text of its own, whose first word has
  // no space before it.
  std::span<const int32_t> before_output() const {
    return {prompt.data(), !chat || chat->continues_message ? prompt.size() : 0};
  }
};

constexpr std::string_view completions_url = "/v1/completions";
constexpr std::string_view chat_url = "/v1/chat/completions";

struct RequestBody {
  const nlohmann::json& fields;
  std::string_view text;  // the same object as it was written, which has the order of its keys
  std::string_view url;   // empty for a bare body
};

// Reads the body of a request to either, or throws RequestError. `custom_id` seeds a request that
// has no seed.
CompletionRequest parse_completion_request(const RequestBody& given, std::string_view custom_id,
                                           const ModelContext& context, GeneratorLimits limits);

}  // namespace infer_dist
