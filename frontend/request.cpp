#include "frontend/request.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/fields.h"
#include "frontend/hash.h"
#include "frontend/request_error.h"
#include "frontend/request_limits.h"
#include "text/tokenizer.h"

namespace infer_dist {
namespace {

constexpr std::string_view supported_fields[] = {"model",
                                                 "prompt",
                                                 "max_tokens",
                                                 "max_completion_tokens",
                                                 "temperature",
                                                 "top_p",
                                                 "top_k",
                                                 "min_p",
                                                 "seed",
                                                 "n",
                                                 "best_of",
                                                 "stop",
                                                 "stop_token_ids",
                                                 "ignore_eos",
                                                 "echo",
                                                 "logprobs",
                                                 "logprob_start_len",
                                                 "return_token_ids",
                                                 "skip_special_tokens",
                                                 "add_special_tokens",
                                                 "truncate_prompt_tokens",
                                                 "metadata"};

constexpr UnsupportedField unsupported_fields[] = {
    {"messages"},
    {"top_logprobs", "[0]"},
    {"logit_bias", "[{}]"},
    {"presence_penalty", "[0]"},
    {"frequency_penalty", "[0]"},
    {"repetition_penalty", "[1]"},
    {"min_tokens", "[0]"},
    {"suffix", R"([""])"},
    {"tools", "[[]]"},
    {"tool_choice", R"(["none", "auto"])"},
    {"functions", "[[]]"},
    {"function_call", R"(["none", "auto"])"},
    {"response_format", R"([{"type": "text"}])"},
    {"structured_outputs", "[{}]"},
    {"continue_final_message", "[false]"},
    {"chat_template_kwargs", "[{}]"},
    {"modalities", R"([["text"]])"},
    {"audio"},
    {"reasoning_effort"},
    {"verbosity"},
    {"web_search_options"},
};

void refuse_unsupported(const nlohmann::json& body) {
  for (const UnsupportedField& field : unsupported_fields) {
    if (!field.is_used_in(body)) continue;
    throw RequestError(error_codes::unsupported_request, "{} is not supported{}", field.name,
                       field.name == "messages" ? ": give the chat as a prompt" : "");
  }
}

std::vector<int32_t> read_token_ids(const nlohmann::json& list, std::string_view item_name,
                                    GeneratorLimits limits) {
  std::vector<int32_t> ids;
  ids.reserve(list.size());
  for (const nlohmann::json& item : list) {
    ids.push_back(static_cast<int32_t>(Field(&item, item_name).integer(0, limits.vocabulary_size - 1)));
  }
  return ids;
}

std::vector<int32_t> encode_prompt(const std::string& text, bool add_special_tokens,
                                   const Tokenizer* tokenizer, GeneratorLimits limits) {
  if (tokenizer == nullptr) {
    throw RequestError(error_codes::unsupported_request,
                       "the model has no tokenizer, so the prompt must be a list of token ids");
  }
  std::vector<int32_t> ids;
  try {
    ids = tokenizer->encode(text, add_special_tokens);
  } catch (const Error& error) {
    throw RequestError(error_codes::invalid_request, "cannot tokenise the prompt: {}", error.what());
  }
  for (const int32_t id : ids) {
    if (id < limits.vocabulary_size) continue;
    throw RequestError(error_codes::invalid_request,
                       "the prompt has token {}, which is outside the model's vocabulary of {}", id,
                       limits.vocabulary_size);
  }
  return ids;
}

void read_prompt(const nlohmann::json& body, const ModelContext& context, GeneratorLimits limits,
                 CompletionRequest& request) {
  Field field = Field::of(body, "prompt");
  if (!field) throw RequestError(error_codes::invalid_request, "the request has no prompt");
  // OpenAI's clients may send a list of prompts.
  if (const nlohmann::json& list = field.value();
      list.is_array() && !list.empty() && (list.front().is_string() || list.front().is_array())) {
    if (list.size() > 1) {
      throw RequestError(error_codes::unsupported_request,
                         "a list of prompts is not supported: give each its own request");
    }
    field = Field(&list.front(), "prompt");
  }

  const bool add_special_tokens = Field::of(body, "add_special_tokens").boolean_or(true);
  if (field.value().is_array()) {
    request.prompt = read_token_ids(field.value(), "a token id in prompt", limits);
  } else if (!field.value().is_string()) {
    field.refuse("a string or a list of token ids");
  } else if (!field.string().empty()) {
    request.prompt = encode_prompt(field.string(), add_special_tokens, context.tokenizer, limits);
    if (request.echo) request.prompt_text = field.string();
  }
  if (request.prompt.empty()) throw RequestError(error_codes::invalid_request, "the prompt is empty");
}

// Truncates the prompt if asked to, and cuts `max_tokens` to the room that the prompt leaves.
void fit_context(const nlohmann::json& body, const ModelContext& context, int64_t context_length,
                 CompletionRequest& request) {
  int64_t wanted = context.defaults.max_tokens.value_or(-1);  // -1: all the room
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    if (const Field field = Field::of(body, name)) wanted = field.integer(0);
  }

  if (const Field field = Field::of(body, "truncate_prompt_tokens")) {
    int64_t keep = field.integer(-1);
    if (keep == 0) field.refuse("at least 1, or -1 for as many as fit");
    if (keep == -1) keep = context_length - (wanted >= 0 && wanted < context_length ? wanted : 1);
    keep = std::max<int64_t>(keep, 1);
    if (std::ssize(request.prompt) > keep) {
      request.truncated_prompt_tokens = std::ssize(request.prompt) - keep;
      request.prompt = std::vector<int32_t>(request.prompt.end() - keep, request.prompt.end());
      request.prompt_text.clear();
    }
  }

  const int64_t room = context_length - std::ssize(request.prompt);
  if (room < 0 || (room == 0 && wanted != 0)) {
    throw RequestError(error_codes::context_length_exceeded,
                       "the prompt has {} tokens, and the context holds {} with the output; see "
                       "truncate_prompt_tokens and --max-model-len",
                       request.prompt.size(), context_length);
  }
  request.max_tokens = static_cast<int32_t>(wanted < 0 ? room : std::min(wanted, room));
}

void read_sampling(const nlohmann::json& body, std::string_view custom_id, const ModelContext& context,
                   GeneratorLimits limits, CompletionRequest& request) {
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

void read_stop_strings(const nlohmann::json& body, const ModelContext& context, CompletionRequest& request) {
  const Field field = Field::of(body, "stop");
  if (!field) return;
  if (field.value().is_object() || std::ssize(field.value()) > max_stop_strings) {
    field.refuse(fmt::format("a string or a list of at most {} strings", max_stop_strings));
  }
  // Iterating over a string visits the string itself.
  for (const nlohmann::json& item : field.value()) {
    const Field stop(&item, "stop");
    if (stop.string().empty() || std::ssize(stop.string()) > max_stop_string_bytes) {
      stop.refuse(fmt::format("1 to {} bytes long", max_stop_string_bytes));
    }
    request.stop.push_back(stop.string());
  }
  if (!request.stop.empty() && context.tokenizer == nullptr) {
    throw RequestError(error_codes::unsupported_request,
                       "the model has no tokenizer, so stop is not supported; see stop_token_ids");
  }
}

void read_stop_tokens(const nlohmann::json& body, const ModelContext& context, GeneratorLimits limits,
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
  // `false` is how chat requests decline them.
  if (const Field field = Field::of(body, "logprobs"); field && field.value() != false) {
    request.logprobs = static_cast<int32_t>(field.integer(0, max_top_logprobs));
  }
  const Field field = Field::of(body, "logprob_start_len");
  const int64_t start = field ? field.integer(-1) : 0;
  const int64_t first = std::max<int64_t>(start, 1);
  if (request.echo && request.logprobs && start >= 0 && first < std::ssize(request.prompt)) {
    request.score_from = static_cast<int32_t>(first);
  }
}

}  // namespace

CompletionRequest parse_completion_request(const nlohmann::json& body, std::string_view custom_id,
                                           const ModelContext& context, GeneratorLimits limits) {
  refuse_unsupported(body);
  CompletionRequest request;
  request.echo = Field::of(body, "echo").boolean_or(false);
  request.skip_special_tokens = Field::of(body, "skip_special_tokens").boolean_or(true);
  request.return_token_ids =
      Field::of(body, "return_token_ids").boolean_or(false) || context.tokenizer == nullptr;
  read_sampling(body, custom_id, context, limits, request);
  read_stop_strings(body, context, request);
  read_stop_tokens(body, context, limits, request);
  read_prompt(body, context, limits, request);
  fit_context(body, context, limits.context_length, request);
  read_logprobs(body, request);

  if ((request.echo || request.return_token_ids) && request.samples > 1 &&
      request.samples * std::ssize(request.prompt) > max_repeated_prompt_tokens) {
    throw RequestError(error_codes::request_too_large,
                       "{} choices that each repeat a prompt of {} tokens exceed the limit of {} tokens",
                       request.samples, request.prompt.size(), max_repeated_prompt_tokens);
  }
  return request;
}

bool is_request_field(std::string_view name) {
  return std::ranges::count(supported_fields, name) > 0 ||
         std::ranges::count(unsupported_fields, name, &UnsupportedField::name) > 0;
}

}  // namespace infer_dist
