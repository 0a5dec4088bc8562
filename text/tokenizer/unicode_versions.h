#pragma once

#include <optional>
#include <string>
#include <string_view>

// The `tokenizers` library classifies characters by Unicode 16 and normalizes them by Unicode 9. The
// installed PCRE2 and utf8proc know other versions, and these functions make up the difference.

namespace infer_dist::text {

// Returns a copy of `text` for regex matching, in which each character that PCRE2 may misclassify is replaced
// by an older one of the right category and the same byte length. Returns nullopt if there is nothing to
// replace.
std::optional<std::string> with_older_characters(std::string_view text);

// Whether the library leaves this character unnormalized, although utf8proc may change it.
bool is_kept_from_normalization(char32_t code_point);

}  // namespace infer_dist::text
