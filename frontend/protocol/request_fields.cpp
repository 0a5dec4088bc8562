#include "frontend/protocol/request_fields.h"

#include <algorithm>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist {
namespace {

constexpr std::string_view supported_fields[] = {
    "model",
    "prompt",
    "messages",
    "add_generation_prompt",
    "parallel_tool_calls",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "min_tokens",
    "response_format",
    "structured_outputs",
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
    "metadata",
};

constexpr UnsupportedField unsupported_fields[] = {
    {"suffix", R"([""])"},
    {"functions", "[[]]"},
    {"function_call", R"(["none", "auto"])"},
    {"modalities", R"([["text"]])"},
    {"audio"},
    {"reasoning_effort"},
    {"verbosity"},
    {"web_search_options"},
};

constexpr UnsupportedField chat_fields[] = {
    {"top_logprobs", "[0]"},
    {"tools", "[[]]"},
    {"tool_choice", R"(["none", "auto"])"},
    {"continue_final_message", "[false]"},
    {"chat_template_kwargs", "[{}]"},
};

}  // namespace

bool is_request_field(std::string_view name) {
  return std::ranges::count(supported_fields, name) > 0 ||
         std::ranges::count(unsupported_fields, name, &UnsupportedField::name) > 0 ||
         std::ranges::count(chat_fields, name, &UnsupportedField::name) > 0;
}

void refuse_unsupported(const nlohmann::json& body, bool is_chat) {
  for (const UnsupportedField& field : unsupported_fields) {
    if (field.is_used_in(body))
      throw RequestError(error_codes::unsupported_request, "{} is not supported", field.name);
  }
  for (const UnsupportedField& field : chat_fields) {
    if (is_chat || !field.is_used_in(body)) continue;
    throw RequestError(error_codes::unsupported_request, "{} is supported only with messages", field.name);
  }
  if (is_chat && Field::of(body, "chat_template")) {
    throw RequestError(error_codes::unsupported_request,
                       "chat_template is not supported; see --chat-template");
  }
}

}  // namespace infer_dist
