#pragma once

#include <cstdint>

// Limits that bound the time and memory that one request can take. docs/requests.md lists them.

namespace infer_dist::frontend {

constexpr int64_t max_line_bytes = 16 << 20;
constexpr int64_t max_request_nesting = 128;
constexpr int64_t max_custom_id_bytes = 1024;
constexpr int64_t max_samples = 16384;
constexpr int64_t max_stop_strings = 256;
constexpr int64_t max_stop_string_bytes = 1024;
constexpr int64_t max_stop_token_ids = 1024;
constexpr int64_t max_bad_words = 1024;
constexpr int64_t max_bad_word_bytes = 256;
constexpr int64_t max_scored_choices = 1024;
constexpr int64_t max_scored_choice_bytes = 1 << 20;  // of all choices together
// Bounds `n` times the prompt's length, for results in which every choice repeats the prompt.
constexpr int64_t max_repeated_prompt_tokens = 1 << 22;

}  // namespace infer_dist::frontend
