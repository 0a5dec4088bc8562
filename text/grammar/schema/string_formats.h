#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/grammar/regex/text_dfa.h"

// The values of JSON Schema's `format` keyword that are enforced.

namespace infer_dist::text {

struct StringFormat {
  // A regular expression for texts that certainly have the format. It need not cover the rarest forms.
  std::string regex;
  // Keeps the parts of a text within the format's own limits, which would multiply the size of the DFA.
  int32_t max_length = INT32_MAX;
  // A narrower format that is written instead, unless a pattern says what the text should be.
  std::string_view usual;
};

// Null for an unknown name, which asserts nothing.
const StringFormat* find_string_format(std::string_view name);

// Compiled once for the process. Thread-safe.
const TextDfa& format_dfa(const StringFormat& format);

}  // namespace infer_dist::text
