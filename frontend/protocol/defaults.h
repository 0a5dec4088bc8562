#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/sampling.h"
#include "frontend/protocol/default_fields.h"

// Resolves the default sampling settings and the EOS tokens from the flags and the model's config files.

namespace infer_dist::text {
class Tokenizer;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

// The flags --max-tokens, --temperature and so on. Each is unset if it was not given.
struct DefaultFlags {
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int64_t> top_k;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<int64_t> seed;
  std::string generation_config;  // --override-generation-config: a JSON object, or empty
  std::string request_defaults;   // a JSON object, or empty
  std::string system;
};

// What a request gets for the settings that it leaves out.
struct RequestDefaults {
  std::optional<int32_t> max_tokens;  // if unset, a request may fill the rest of the context
  SamplingParams sampling;            // `sampling.seed` is --seed, from which request seeds derive

  // These four have no flag. They come from generation_config.json, under the same names.
  std::vector<std::string> stop_strings;
  std::vector<int32_t> suppress_tokens;
  int32_t min_new_tokens = 0;
  int32_t min_length = 0;  // counts prompt and output together; `min_new_tokens` takes precedence

  DefaultFields fields;  // --request-defaults, less those that have become `max_tokens` and `sampling`
  std::string system;    // the system message for chats that have none, or empty

  std::string description;  // for the log: "temperature 0.6 (generation_config.json), ..."

  // The values as text by name. A job records them, and resumes only if they are the same.
  std::map<std::string, std::string> settings() const;
};

// Each value comes from its flag, else from generation_config.json (pass its text, or "" if there is none),
// else from a built-in default. A wrong value throws an InputError that names the flag or the file.
RequestDefaults resolve_defaults(const DefaultFlags& flags, std::string_view generation_config);

// The sorted union of the EOS ids named in the three files. Pass their texts, or "" for a missing one.
// tokenizer_config.json names its EOS token by text, which can only be looked up with a tokenizer.
std::vector<int32_t> end_of_sequence_ids(std::string_view config, std::string_view generation_config,
                                         std::string_view tokenizer_config, const text::Tokenizer* tokenizer);

}  // namespace infer_dist::frontend
