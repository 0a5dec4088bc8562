#include "frontend/protocol/request_prompt.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/chat/chat_prompt.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

// Cuts the prompt down to `keep` tokens. Special tokens that the tokenizer added around the text are kept,
// since a model answers differently without its BOS.
void truncate_prompt(int64_t keep, bool from_right, const text::Tokenizer* with_special_tokens,
                     CompletionRequest& request) {
  const int64_t before = with_special_tokens != nullptr ? std::ssize(with_special_tokens->added_before()) : 0;
  const int64_t after = with_special_tokens != nullptr ? std::ssize(with_special_tokens->added_after()) : 0;
  if (keep <= before + after) {
    throw RequestError(
        error_codes::invalid_request,
        "truncating the prompt to {} tokens leaves none of its text, since the tokenizer adds {}", keep,
        before + after);
  }
  std::vector<int32_t>& prompt = request.prompt;
  const int64_t dropped = request.truncated_prompt_tokens = std::ssize(prompt) - keep;
  const auto first = prompt.begin() + (from_right ? keep - after : before);
  prompt.erase(first, first + dropped);
  prompt.shrink_to_fit();
  request.prompt_text.clear();
}

void read_plain_prompt(const nlohmann::json& body, const ModelContext& context,
                       engine::GeneratorLimits limits, int64_t keep, CompletionRequest& request) {
  Field field = Field::of(body, "prompt");
  if (!field) throw RequestError(error_codes::invalid_request, "the request has no prompt or messages");
  // OpenAI's API allows a list of prompts. Accept a list of one; the server splits longer lists before this.
  if (const nlohmann::json& list = field.value(); is_list_of_prompts(list)) {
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
  const bool from_right = truncates_from_right(body);
  const bool has_special_tokens = add_special_tokens && field.value().is_string();
  if (std::ssize(request.prompt) > keep)
    truncate_prompt(keep, from_right, has_special_tokens ? context.tokenizer : nullptr, request);
}

// The requested max_tokens, or -1 for as many as fit in the context.
int64_t read_wanted_tokens(const nlohmann::json& body, const ModelContext& context) {
  int64_t wanted = context.defaults.max_tokens.value_or(-1);
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    if (const Field field = Field::of(body, name)) wanted = field.integer(0);
  }
  return wanted;
}

int64_t read_kept_tokens(const nlohmann::json& body, int64_t wanted, int64_t context_length) {
  const Field field = Field::of(body, "truncate_prompt_tokens");
  if (!field) return INT64_MAX;
  int64_t keep = field.integer(-1);
  if (keep == 0) field.refuse("at least 1, or -1 for as many as fit");
  if (keep == -1) keep = context_length - (wanted >= 0 && wanted < context_length ? wanted : 1);
  return std::max<int64_t>(keep, 1);
}

}  // namespace

std::vector<int32_t> read_token_ids(const nlohmann::json& list, std::string_view item_name,
                                    engine::GeneratorLimits limits) {
  std::vector<int32_t> ids;
  ids.reserve(list.size());
  for (const nlohmann::json& item : list) {
    ids.push_back(static_cast<int32_t>(Field(&item, item_name).integer(0, limits.vocabulary_size - 1)));
  }
  return ids;
}

void require_in_vocabulary(std::span<const int32_t> prompt, engine::GeneratorLimits limits) {
  for (const int32_t id : prompt) {
    if (id < limits.vocabulary_size) continue;
    throw RequestError(error_codes::invalid_request,
                       "the prompt has token {}, which is outside the model's vocabulary of {}", id,
                       limits.vocabulary_size);
  }
}

std::vector<int32_t> encode_prompt(const std::string& text, bool add_special_tokens,
                                   const text::Tokenizer* tokenizer, engine::GeneratorLimits limits) {
  if (tokenizer == nullptr) {
    throw RequestError(error_codes::unsupported_request,
                       "the model has no tokenizer, so the prompt must be a list of token ids. {}",
                       tokenizer_file_advice);
  }
  std::vector<int32_t> ids;
  try {
    ids = tokenizer->encode(text, add_special_tokens);
  } catch (const Error& error) {
    throw RequestError(error_codes::invalid_request, "cannot tokenise the prompt: {}", error.what());
  }
  require_in_vocabulary(ids, limits);
  return ids;
}

bool truncates_from_right(const nlohmann::json& body) {
  const Field side = Field::of(body, "truncation_side");
  if (side && side.string() != "left" && side.string() != "right") side.refuse("left or right");
  return side && side.string() == "right";
}

bool is_list_of_prompts(const nlohmann::json& prompt) {
  return prompt.is_array() && !prompt.empty() && (prompt.front().is_string() || prompt.front().is_array());
}

bool is_chat(const RequestBody& body) {
  return body.url.empty() ? static_cast<bool>(Field::of(body.fields, "messages")) : body.url == chat_url;
}

void read_prompt(const RequestBody& body, const ModelContext& context, engine::GeneratorLimits limits,
                 CompletionRequest& request) {
  const bool chat = is_chat(body);
  if (Field::of(body.fields, chat ? "prompt" : "messages")) {
    throw RequestError(error_codes::invalid_request, "give either a prompt, to {}, or messages, to {}",
                       completions_url, chat_url);
  }
  int64_t wanted = read_wanted_tokens(body.fields, context);
  if (request.scoring) wanted = request.scoring->room_for_choices;
  const int64_t keep = read_kept_tokens(body.fields, wanted, limits.context_length);
  if (chat) {
    read_chat_prompt(body, context, limits, keep, request);
  } else {
    read_plain_prompt(body.fields, context, limits, keep, request);
  }
  if (request.prompt.empty()) throw RequestError(error_codes::invalid_request, "the prompt is empty");
  if (request.scoring) return;  // `plan_scoring` fits it into the context

  const int64_t room = limits.context_length - std::ssize(request.prompt);
  if (room < 0 || (room == 0 && wanted != 0)) {
    throw RequestError(error_codes::context_length_exceeded,
                       "the prompt has {} tokens, and the context holds {} with the output; see "
                       "truncate_prompt_tokens and --max-model-len",
                       request.prompt.size(), limits.context_length);
  }
  request.max_tokens = static_cast<int32_t>(wanted < 0 ? room : std::min(wanted, room));
}

}  // namespace infer_dist::frontend
