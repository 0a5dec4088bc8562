#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/sampling.h"

namespace infer_dist {

class Tokenizer;

// --max-tokens, --temperature and the like, where they were given.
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
  std::string generation_config;  // a JSON object whose members replace those of the model's file, or empty
};

// What a request gets for the settings that it leaves out.
struct RequestDefaults {
  std::optional<int32_t> max_tokens;  // unset: the room left in the context
  SamplingParams sampling;            // its seed is --seed, from which the requests' seeds derive

  // These come only from generation_config.json, and have its names.
  std::vector<std::string> stop_strings;
  std::vector<int32_t> suppress_tokens;
  int32_t min_new_tokens = 0;
  int32_t min_length = 0;  // of prompt and output together; used only without `min_new_tokens`

  std::string description;  // one line: "temperature 0.6 (generation_config.json), ..."

  // The values by name, for JobIdentity::settings.
  std::map<std::string, std::string> settings() const;
};

// Each value comes from its flag, else from the text of generation_config.json (empty when the model has
// none), else it is built in. A wrong value is an InputError that names the flag or the file.
RequestDefaults resolve_defaults(const DefaultFlags& flags, std::string_view generation_config);

// The sorted union of the end-of-sequence ids in the texts of the three files, each empty when absent.
// tokenizer_config.json names its token by its text, so it counts only with a tokenizer.
std::vector<int32_t> end_of_sequence_ids(std::string_view config, std::string_view generation_config,
                                         std::string_view tokenizer_config, const Tokenizer* tokenizer);

}  // namespace infer_dist
