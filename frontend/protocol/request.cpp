#include "frontend/protocol/request.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "frontend/protocol/extra_body.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/request_constraint.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_fields.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_prompt.h"
#include "frontend/protocol/request_token_filter.h"
#include "frontend/score/score_fields.h"

namespace infer_dist::frontend {
namespace {

void read_sampling(const nlohmann::json& body, std::string_view custom_id, const ModelContext& context,
                   engine::GeneratorLimits limits, CompletionRequest& request) {
  SamplingParams& sampling = request.sampling;
  sampling = context.defaults.sampling;
  for (const SamplingField& setting : sampling_fields()) {
    if (const Field field = Field::of(body, setting.name)) setting.read(field, sampling);
  }
  if (sampling.top_k >= limits.vocabulary_size) sampling.top_k = 0;

  if (const Field seed = Field::of(body, "seed")) {
    sampling.seed = seed.value().is_number_unsigned() ? seed.value().get<uint64_t>()
                                                      : static_cast<uint64_t>(seed.integer(INT64_MIN));
  } else {
    sampling.seed = stable_hash(custom_id, context.defaults.sampling.seed);
  }

  if (const Field n = Field::of(body, "n")) request.samples = static_cast<int32_t>(n.integer(1, max_samples));
  if (const Field best_of = Field::of(body, "best_of"); best_of && best_of.integer(1) > request.samples) {
    throw RequestError(error_codes::unsupported_request, "best_of above n is not supported");
  }
}

void read_logit_bias(const nlohmann::json& body, engine::GeneratorLimits limits, CompletionRequest& request) {
  const Field field = Field::of(body, "logit_bias");
  if (!field) return;
  if (!field.value().is_object()) field.refuse("an object from token ids to numbers");
  for (const auto& entry : field.value().items()) {
    const std::string& key = entry.key();
    int32_t token = -1;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size() || token < 0 ||
        token >= limits.vocabulary_size) {
      throw RequestError(error_codes::invalid_request,
                         "a key of logit_bias must be a token id from 0 to {}, not {}",
                         limits.vocabulary_size - 1, quote(key));
    }
    // Skip nulls: data frame libraries give each row the keys of all rows, with null for those that it lacks.
    if (entry.value().is_null()) continue;
    const double bias = Field(&entry.value(), "a bias in logit_bias").number(-100, 100);
    request.logit_bias.push_back({token, static_cast<float>(bias)});
  }
}

void read_stop_strings(const nlohmann::json& body, const ModelContext& context, CompletionRequest& request) {
  const Field field = Field::of(body, "stop");
  request.stop_is_default = !field;
  if (!field) {
    if (context.tokenizer != nullptr) request.stop = context.defaults.stop_strings;
    return;
  }
  request.stop = field.stop_strings();
  if (!request.stop.empty() && context.tokenizer == nullptr) {
    throw RequestError(error_codes::unsupported_request,
                       "the model has no tokenizer, so stop is not supported; see stop_token_ids");
  }
}

void read_stop_tokens(const nlohmann::json& body, const ModelContext& context, engine::GeneratorLimits limits,
                      CompletionRequest& request) {
  std::vector<int32_t>& ids = request.stop_token_ids;
  if (const Field field = Field::of(body, "stop_token_ids")) {
    if (!field.value().is_array() || std::ssize(field.value()) > max_stop_token_ids) {
      field.refuse(fmt::format("a list of at most {} token ids", max_stop_token_ids));
    }
    ids = read_token_ids(field.value(), "a token id in stop_token_ids", limits);
  }
  if (!Field::of(body, "ignore_eos").boolean_or(false)) {
    for (const int32_t id : context.end_of_sequence_ids) {
      if (id < limits.vocabulary_size) ids.push_back(id);
    }
  }
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

void read_logprobs(const nlohmann::json& body, CompletionRequest& request) {
  const Field logprobs = Field::of(body, "logprobs");
  if (request.chat) {
    const Field top = Field::of(body, "top_logprobs");
    const auto alternatives = static_cast<int32_t>(top ? top.integer(0, max_top_logprobs) : 0);
    if (logprobs.boolean_or(false)) request.logprobs = alternatives;
    if (alternatives > 0 && !request.logprobs) top.refuse("0 unless logprobs is true");
  } else if (logprobs && logprobs.value() != false) {
    request.logprobs = static_cast<int32_t>(logprobs.integer(0, max_top_logprobs));
  }
  if (const Field field = Field::of(body, "prompt_logprobs")) {
    request.prompt_logprobs = static_cast<int32_t>(field.integer(0, max_top_logprobs));
    // A chat returns prompt_logprobs beside its choices, and stream events have no such place.
    if (request.chat && Field::of(body, "stream").boolean_or(false))
      throw RequestError(error_codes::unsupported_request,
                         "prompt_logprobs is not supported in a chat's stream");
  }
  const Field field = Field::of(body, "logprob_start_len");
  const int64_t start = field ? field.integer(-1) : 0;
  const int64_t first = std::max<int64_t>(start, 1);
  const bool scores_prompt = request.prompt_logprobs || (request.echo && request.logprobs);
  if (scores_prompt && start >= 0 && first < std::ssize(request.prompt))
    request.score_from = static_cast<int32_t>(first);
}

void read_min_tokens(const nlohmann::json& body, const RequestDefaults& defaults,
                     engine::GeneratorLimits limits, CompletionRequest& request) {
  const Field field = Field::of(body, "min_tokens");
  const int64_t wanted = field                         ? field.integer(0)
                         : defaults.min_new_tokens > 0 ? defaults.min_new_tokens
                                                       : defaults.min_length - std::ssize(request.prompt);
  request.min_tokens = static_cast<int32_t>(std::clamp<int64_t>(wanted, 0, limits.context_length));
}

CompletionRequest parse_merged_request(const RequestBody& given, std::string_view custom_id,
                                       const ModelContext& context, engine::GeneratorLimits limits) {
  const nlohmann::json& body = given.fields;
  check_request_fields(body, is_chat(given));
  CompletionRequest request;
  request.echo = Field::of(body, "echo").boolean_or(false);
  request.skip_special_tokens = Field::of(body, "skip_special_tokens").boolean_or(true);
  request.return_token_ids =
      Field::of(body, "return_token_ids").boolean_or(false) || context.tokenizer == nullptr;
  request.include_stop_str_in_output = Field::of(body, "include_stop_str_in_output").boolean_or(false);
  read_sampling(body, custom_id, context, limits, request);
  read_logit_bias(body, limits, request);
  read_token_filter(body, context, limits, request);
  read_stop_strings(body, context, request);
  read_stop_tokens(body, context, limits, request);
  read_score_fields(body, context, limits, request);
  read_prompt(given, context, limits, request);
  read_min_tokens(body, context.defaults, limits, request);
  read_logprobs(body, request);
  read_constraint(given, context, request);
  if (request.scoring) plan_scoring(body, context, limits, request);

  if (request.repeated_prompt_tokens() > max_repeated_prompt_tokens) {
    throw RequestError(error_codes::request_too_large,
                       "{} choices that each repeat a prompt of {} tokens exceed the limit of {} tokens",
                       request.samples, request.prompt.size(), max_repeated_prompt_tokens);
  }
  return request;
}

CompletionRequest parse_with_defaults(const RequestBody& given, std::string_view custom_id,
                                      const ModelContext& context, engine::GeneratorLimits limits) {
  const RequestDefaults& defaults = context.defaults;
  if (defaults.fields.empty() && defaults.system.empty())
    return parse_merged_request(given, custom_id, context, limits);
  nlohmann::json fields = given.fields;
  std::string text(given.text);
  defaults.fields.fill(fields, text);
  if (!defaults.system.empty()) add_system_message(fields, text, defaults.system);
  return parse_merged_request({fields, text, given.url}, custom_id, context, limits);
}

}  // namespace

CompletionRequest parse_completion_request(const RequestBody& given, std::string_view custom_id,
                                           const ModelContext& context, engine::GeneratorLimits limits) {
  if (!Field::of(given.fields, "extra_body")) return parse_with_defaults(given, custom_id, context, limits);
  return parse_with_defaults(MergedBody(given).body(), custom_id, context, limits);
}

}  // namespace infer_dist::frontend
