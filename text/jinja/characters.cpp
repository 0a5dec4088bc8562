#include "text/jinja/characters.h"

#include <utf8proc.h>

#include <array>
#include <cstring>

namespace infer_dist::text::jinja {
namespace {

template <typename... Categories>
bool has_category(char32_t character, Categories... categories) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return ((category == categories) || ...);
}

bool is_among(char32_t character, std::u32string_view characters) {
  return characters.find(character) != std::u32string_view::npos;
}

bool is_raised_or_lowered(int32_t code) {
  const int type = utf8proc_get_property(code)->decomp_type;
  return type == UTF8PROC_DECOMP_TYPE_SUPER || type == UTF8PROC_DECOMP_TYPE_SUB;
}

bool is_cased(char32_t character) {
  const auto code = static_cast<int32_t>(character);
  return has_category(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT) ||
         utf8proc_tolower(code) != code || utf8proc_toupper(code) != code ||
         (is_letter(character) && is_raised_or_lowered(code));
}

bool is_case_ignorable(char32_t character) {
  return has_category(character, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME, UTF8PROC_CATEGORY_CF,
                      UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_SK) ||
         is_among(character,
                  U"'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a");
}

bool word_goes_on(std::string_view rest) {
  while (!rest.empty()) {
    const char32_t character = first_code_point(take_character(rest));
    if (!is_case_ignorable(character)) return is_cased(character);
  }
  return false;
}

// Appends the upper or title case of a character. utf8proc only maps one character to one, so multi-character
// capitals, such as SS for ß, are derived from case folding.
void append_capital(std::string& text, char32_t character, bool title) {
  const auto code = static_cast<int32_t>(character);
  std::array<int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  const bool expands = count > 1 && has_category(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT);
  const bool has_title = has_category(utf8proc_totitle(code), UTF8PROC_CATEGORY_LT);
  if (!expands || (title && has_title)) {
    return append_utf8(text, title ? utf8proc_totitle(code) : utf8proc_toupper(code));
  }
  for (int index = 0; index < count; ++index) {
    const bool small = title && index > 0 && is_cased(folded[0]);
    // In title case, a Greek iota subscript stays a subscript.
    append_utf8(text, !small                  ? utf8proc_toupper(folded[index])
                      : folded[index] == U'ι' ? 0x345
                                              : folded[index]);
  }
}

}  // namespace

bool is_space(char32_t character) {
  return is_line_break(character) || character == '\t' || character == 0x1f ||
         has_category(character, UTF8PROC_CATEGORY_ZS);
}

bool is_line_break(char32_t character) {
  return is_among(character, U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029");
}

bool is_printable(char32_t character) {
  return character == ' ' ||
         !(is_space(character) || has_category(character, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CF,
                                               UTF8PROC_CATEGORY_CO, UTF8PROC_CATEGORY_CN));
}

bool is_letter(char32_t character) {
  return has_category(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LT,
                      UTF8PROC_CATEGORY_LM, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t character) { return has_category(character, UTF8PROC_CATEGORY_ND); }

std::string_view strip_left(std::string_view text) {
  while (!text.empty() && is_space(first_code_point(text))) take_character(text);
  return text;
}

std::string_view strip_right(std::string_view text) {
  while (!text.empty()) {
    const size_t last = text.size() - last_character_length(text);
    if (!is_space(first_code_point(text.substr(last)))) break;
    text = text.substr(0, last);
  }
  return text;
}

size_t find_text(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (text.size() < part.size()) return std::string_view::npos;
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

std::string change_case(std::string_view text, Casing casing) {
  std::string changed;
  bool after_cased = false;
  bool in_word = false;  // like `after_cased`, but ignoring accents and apostrophes
  while (!text.empty()) {
    const char32_t character = first_code_point(take_character(text));
    if (casing == Casing::upper || (casing == Casing::capitalize && changed.empty()) ||
        (casing == Casing::title && !after_cased)) {
      append_capital(changed, character, casing != Casing::upper);
    } else if (character == U'İ') {
      changed += "i\u0307";
    } else if (character == U'Σ' && in_word && !word_goes_on(text)) {
      changed += "ς";
    } else {
      append_utf8(changed, utf8proc_tolower(static_cast<int32_t>(character)));
    }
    after_cased = is_cased(character);
    if (!is_case_ignorable(character)) in_word = after_cased;
  }
  return changed;
}

}  // namespace infer_dist::text::jinja
