#include "frontend/score/score_fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/format.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_prompt.h"
#include "frontend/score/choice_plan.h"
#include "frontend/score/window_plan.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

// After a prompt, a choice can take more tokens than alone: for its ending, and where the two merge.
constexpr int64_t spare_choice_tokens = 4;

std::vector<ScoredChoice> read_choice_texts(const Field& field, const ModelContext& context) {
  if (!field.value().is_array() || field.value().empty() || std::ssize(field.value()) > max_scored_choices)
    field.refuse(fmt::format("a list of 1 to {} strings", max_scored_choices));
  if (context.tokenizer == nullptr) {
    throw RequestError(error_codes::unsupported_request,
                       "the model has no tokenizer, so score_choices is not supported. {}",
                       tokenizer_file_advice);
  }
  std::vector<ScoredChoice> choices;
  int64_t bytes = 0;
  for (const nlohmann::json& item : field.value()) {
    const Field choice(&item, "each of score_choices");
    if (choice.string().empty()) choice.refuse("a string that is not empty");
    bytes += std::ssize(choice.string());
    if (bytes > max_scored_choice_bytes) {
      throw RequestError(error_codes::request_too_large, "score_choices has more than {} bytes of text",
                         max_scored_choice_bytes);
    }
    choices.push_back({.text = choice.string()});
  }
  return choices;
}

// Returns 0 if the request leaves the stride open.
int64_t read_stride(const Field& field) {
  if (field.value() == true) return 0;
  if (!field.value().is_object()) field.refuse(R"(true, false or an object such as {"stride": 512})");
  for (const auto& [key, value] : field.value().items()) {
    if (key == "stride" || value.is_null()) continue;
    throw RequestError(error_codes::invalid_request, "score_prompt takes only stride, not {}", quote(key));
  }
  const Field stride = Field::of(field.value(), "stride");
  return stride ? stride.integer(1) : 0;
}

void plan_prompt_score(const nlohmann::json& body, const ModelContext& context,
                       engine::GeneratorLimits limits, CompletionRequest& request) {
  WindowSettings settings{.length = std::ssize(request.prompt),
                          .context = limits.context_length,
                          .stride = read_stride(Field::of(body, "score_prompt"))};
  if (const Field start = Field::of(body, "logprob_start_len"))
    settings.first_scored = std::max<int64_t>(start.integer(0), 1);
  // Many models fall apart without their BOS, so every window keeps it.
  if (context.tokenizer != nullptr) {
    const std::span<const int32_t> added = context.tokenizer->added_before();
    settings.head = static_cast<int32_t>(std::ranges::mismatch(added, request.prompt).in1 - added.begin());
  }
  request.scoring->passes = plan_windows(settings);
  if (settings.length > settings.context) request.scoring->window = settings.context;
}

// Sampling settings and limits on the output are accepted, since scripts give them by habit and scores are
// the model's own anyway. These others ask for something that the result would lack.
void refuse_beside_scoring(const nlohmann::json& body, const CompletionRequest& request) {
  const std::pair<const char*, bool> conflicts[] = {
      {"n above 1", request.samples > 1},
      {"echo", request.echo},
      {"logprobs", request.logprobs.has_value()},
      {"prompt_logprobs", request.prompt_logprobs.has_value()},
      {"logit_bias", !request.logit_bias.empty()},
      {"allowed_token_ids", static_cast<bool>(Field::of(body, "allowed_token_ids"))},
      {"bad_words", Field::of(body, "bad_words") && !body.at("bad_words").empty()},
      {"a constraint on the output", request.grammar != nullptr},
  };
  for (const auto& [name, is_given] : conflicts) {
    if (!is_given) continue;
    throw RequestError(error_codes::unsupported_request, "{} is not supported together with {}", name,
                       request.scores_choices() ? "score_choices" : "score_prompt");
  }
}

}  // namespace

void read_score_fields(const nlohmann::json& body, const ModelContext& context,
                       engine::GeneratorLimits limits, CompletionRequest& request) {
  const Field choices = Field::of(body, "score_choices");
  const Field prompt = Field::of(body, "score_prompt");
  if (prompt && prompt.value() != false) {
    if (choices)
      throw RequestError(error_codes::invalid_request, "give score_choices or score_prompt, not both");
    request.scoring.emplace();
  }
  if (!choices) return;
  Scoring& scoring = request.scoring.emplace();
  scoring.choices = read_choice_texts(choices, context);
  if (!Field::of(body, "truncate_prompt_tokens")) return;
  for (const ScoredChoice& choice : scoring.choices) {
    const int64_t tokens = std::ssize(encode_prompt(choice.text, false, context.tokenizer, limits));
    scoring.room_for_choices = std::max(scoring.room_for_choices, tokens + spare_choice_tokens);
  }
}

void plan_scoring(const nlohmann::json& body, const ModelContext& context, engine::GeneratorLimits limits,
                  CompletionRequest& request) {
  refuse_beside_scoring(body, request);
  // Tools are only shown in the prompt. A choice that looks like a call stays text.
  if (request.chat) request.chat->tool_use.reset();
  if (request.scores_prompt()) return plan_prompt_score(body, context, limits, request);
  plan_choices(context, limits, request);
  if (request.sequences() > max_samples) {
    throw RequestError(error_codes::request_too_large, "the choices take {} sequences, and the limit is {}",
                       request.sequences(), max_samples);
  }
}

}  // namespace infer_dist::frontend
