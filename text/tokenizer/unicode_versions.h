#pragma once

#include <optional>
#include <string>
#include <string_view>

// The `tokenizers` library classes characters by Unicode 16 and normalizes them by Unicode 9. The
// installed PCRE2 and utf8proc know other versions; these functions make up the difference.

namespace infer_dist {

// A copy of `text` in which each character that PCRE2 may put in the wrong class gives way to an older
// one of the right general category and the same length in bytes. Nothing when there is none such.
std::optional<std::string> with_older_characters(std::string_view text);

// Whether normalization must leave this character alone, although utf8proc may not.
bool is_kept_from_normalization(char32_t code_point);

}  // namespace infer_dist
