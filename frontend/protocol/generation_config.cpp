#include "frontend/protocol/generation_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_fields.h"

namespace infer_dist::frontend {
namespace {

// The settings that this file and defaults.cpp implement, in addition to those in sampling_fields().
constexpr std::string_view followed_generation_settings[] = {
    "bad_words_ids", "do_sample",      "eos_token_id", "max_new_tokens",
    "min_length",    "min_new_tokens", "stop_strings", "suppress_tokens"};

// Settings that are safe to ignore. The first two matter only for beam search, and the next two only change
// what transformers returns. max_length is mostly a leftover of training; as in vLLM, the context limits the
// output instead.
constexpr std::string_view ignored_generation_settings[] = {"early_stopping", "length_penalty",
                                                            "output_logits", "output_scores", "max_length"};

bool is_followed_setting(std::string_view name) {
  return std::ranges::count(followed_generation_settings, name) > 0 ||
         std::ranges::count(sampling_fields(), name, &SamplingField::name) > 0;
}

[[noreturn]] void refuse_generation_setting(std::string_view name, std::string_view what) {
  throw RequestError(
      error_codes::unsupported_request,
      R"({}{} is not supported. To run without it, give --override-generation-config '{{"{}": null}}')", name,
      what, name);
}

int32_t read_config_count(const nlohmann::json& value, std::string_view name) {
  return static_cast<int32_t>(Field(&value, name).integer(0, INT32_MAX));
}

void read_suppressed_tokens(const nlohmann::json& config, std::vector<int32_t>& tokens) {
  if (const Field field = Field::of(config, "suppress_tokens")) {
    if (!field.value().is_array()) field.refuse("a list of token ids");
    for (const nlohmann::json& token : field.value())
      tokens.push_back(read_config_count(token, "a token id in suppress_tokens"));
  }
  const Field words = Field::of(config, "bad_words_ids");
  if (!words) return;
  const nlohmann::json ends = config.value("eos_token_id", nlohmann::json());
  for (const nlohmann::json& word : words.value()) {
    if (!word.is_array() || word.size() != 1)
      refuse_generation_setting("bad_words_ids", " with words of several tokens");
    // As in transformers, bad_words_ids never bans an EOS token. `ends` may be one id or a list.
    if (std::find(ends.begin(), ends.end(), word.front()) == ends.end())
      tokens.push_back(read_config_count(word.front(), "a token id in bad_words_ids"));
  }
}

}  // namespace

void read_generation_rules(const nlohmann::json& config, RequestDefaults& defaults) {
  for (const auto& [name, value] : config.items()) {
    if (is_followed_setting(name) || std::ranges::count(ignored_generation_settings, name) > 0) continue;
    if (changes_answer(name, value)) refuse_generation_setting(name, "");
  }
  if (const Field field = Field::of(config, "stop_strings")) defaults.stop_strings = field.stop_strings();
  if (const Field field = Field::of(config, "min_new_tokens"))
    defaults.min_new_tokens = read_config_count(field.value(), "min_new_tokens");
  if (const Field field = Field::of(config, "min_length"))
    defaults.min_length = read_config_count(field.value(), "min_length");
  read_suppressed_tokens(config, defaults.suppress_tokens);
}

void check_overrides(const nlohmann::json& overrides) {
  for (const auto& [name, value] : overrides.items()) {
    // The EOS tokens are the union over several files, so overriding one file's would not replace them.
    if (name == "eos_token_id")
      throw RequestError(error_codes::unsupported_request,
                         "eos_token_id cannot be overridden; requests have ignore_eos and stop_token_ids");
    const bool is_neutral =
        value.is_null() || (is_request_field(name, value) && !changes_answer(name, value));
    if (!is_neutral && !is_followed_setting(name))
      throw RequestError(error_codes::unsupported_request, "{} is not a setting that is supported",
                         quote(name));
  }
}

}  // namespace infer_dist::frontend
