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
#include "frontend/score/scoring.h"

// A parsed completion or chat request, and the function that makes one from a JSON body.

namespace infer_dist::text {
struct TurnMarkup;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

// The part of a request that only chats have.
struct ChatSettings {
  std::optional<ToolUse> tool_use;  // absent unless the prompt offers tools
  bool continues_message = false;   // the output continues the prompt's last message
  std::string echoed_content;
  // A message contains the text of a special token, which was not tokenised as that token. The `plan` command
  // counts such chats.
  bool has_special_content = false;
  const text::TurnMarkup* markup = nullptr;  // owned by the chat template
};

// A completion or chat request that has been checked and tokenised, with its defaults filled in.
struct CompletionRequest {
  std::vector<int32_t> prompt;
  std::string prompt_text;  // for `echo`; empty if the prompt was token ids or was truncated
  int64_t truncated_prompt_tokens = 0;
  int32_t max_tokens = 0;   // already clamped to the room left in the context
  SamplingParams sampling;  // `sampling.seed` is the request's; each sample derives its own from it
  std::vector<engine::TokenBias> logit_bias;
  // See SequenceRequest. All samples of the request share these.
  std::shared_ptr<const TokenMask> allowed_tokens;
  std::shared_ptr<const engine::TokenSequences> banned_sequences;
  int32_t min_tokens = 0;  // stop tokens and stop strings do not apply before this many tokens
  int32_t samples = 1;
  std::vector<std::string> stop;
  bool stop_is_default = false;  // `stop` came from generation_config.json, so a constraint may drop it
  bool include_stop_str_in_output = false;
  std::vector<int32_t> stop_token_ids;  // sorted; includes the EOS ids unless ignore_eos is set
  bool echo = false;
  // The number of top alternatives to list with each token's logprob. Unset if no logprobs are wanted.
  std::optional<int32_t> logprobs;
  std::optional<int32_t> prompt_logprobs;
  std::optional<int32_t> score_from;  // index of the first prompt token to score, if any
  bool return_token_ids = false;
  bool skip_special_tokens = true;
  std::optional<ChatSettings> chat;
  // Set if the output may contain reasoning. Unset without --reasoning-parser, or if the prompt has already
  // closed the reasoning block.
  std::optional<ReasoningBlock> reasoning;
  std::shared_ptr<const std::string> grammar;  // a packed GrammarSource; null if unconstrained
  int64_t compiled_grammar_bytes = 0;
  std::optional<Scoring> scoring;  // set for score_choices and score_prompt, which generate nothing

  bool scores_choices() const { return scoring && !scoring->choices.empty(); }
  bool scores_prompt() const { return scoring && scoring->choices.empty(); }
  // The number of engine sequences that it takes.
  int32_t sequences() const { return scoring ? static_cast<int32_t>(scoring->passes.size()) : samples; }
  // The context that its longest sequence may need.
  int64_t context_needed() const {
    return scoring ? scoring->longest_pass() : std::ssize(prompt) + max_tokens;
  }

  // The tools whose calls are to be parsed from the output, or null.
  const ToolUse* tool_use() const {
    return chat && chat->tool_use && chat->tool_use->format != nullptr ? &*chat->tool_use : nullptr;
  }

  // The total prompt tokens in a result whose choices each repeat the prompt. Zero for a single choice.
  int64_t repeated_prompt_tokens() const {
    const bool shown = echo || return_token_ids || (prompt_logprobs && !chat);
    return shown && samples > 1 ? samples * std::ssize(prompt) : 0;
  }

  // The tokens that the detokeniser sees as context before the output. A new chat message has none, so that
  // its first word gets no leading space.
  std::span<const int32_t> before_output() const {
    return {prompt.data(), !chat || chat->continues_message ? prompt.size() : 0};
  }
};

constexpr std::string_view completions_url = "/v1/completions";
constexpr std::string_view chat_url = "/v1/chat/completions";

struct RequestBody {
  const nlohmann::json& fields;
  std::string_view text;  // the raw JSON of `fields`, which preserves the order of keys
  std::string_view url;   // the endpoint; empty for a job's line that gives none
};

// Checks and tokenises a completion or chat request, or throws RequestError. `custom_id` seeds a request that
// has no seed of its own.
CompletionRequest parse_completion_request(const RequestBody& given, std::string_view custom_id,
                                           const ModelContext& context, engine::GeneratorLimits limits);

}  // namespace infer_dist::frontend
