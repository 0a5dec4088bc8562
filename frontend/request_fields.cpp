#include "frontend/request_fields.h"

#include <algorithm>

#include "frontend/fields.h"
#include "frontend/request_error.h"

namespace infer_dist {
namespace {

constexpr std::string_view supported_fields[] = {
    "model",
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
    "metadata",
};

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

}  // namespace

bool is_request_field(std::string_view name) {
  return std::ranges::count(supported_fields, name) > 0 ||
         std::ranges::count(unsupported_fields, name, &UnsupportedField::name) > 0;
}

void refuse_unsupported(const nlohmann::json& body) {
  for (const UnsupportedField& field : unsupported_fields) {
    if (!field.is_used_in(body)) continue;
    throw RequestError(error_codes::unsupported_request, "{} is not supported{}", field.name,
                       field.name == "messages" ? ": give the chat as a prompt" : "");
  }
}

}  // namespace infer_dist
