#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "core/base/format.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"

namespace infer_dist::text::jinja {
namespace {

constexpr std::string_view decimal_digits = "0123456789";
constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

bool begins_with_any(std::string_view text, std::string_view letters) {
  return !text.empty() && letters.find(text[0]) != std::string_view::npos;
}

bool skip(std::string_view& text, std::string_view expected) {
  if (!text.starts_with(expected)) return false;
  text.remove_prefix(expected.size());
  return true;
}

// Consumes `closer`, which is }}, %} or #}, with the white space that its modifiers or trim_blocks remove.
bool skip_closer(std::string_view& text, std::string_view closer) {
  std::string_view rest = text;
  const bool strips = skip(rest, "-");
  const bool trims = closer != "}}" && (strips || !skip(rest, "+"));
  if (!skip(rest, closer)) return false;
  if (trims) skip(rest, "\n");
  text = strips ? strip_left(rest) : rest;
  return true;
}

// Consumes `word` and the white space around it.
bool skip_word(std::string_view& text, std::string_view word) {
  text = strip_left(text);
  if (!skip(text, word)) return false;
  text = strip_left(text);
  return true;
}

// Consumes the escape sequence after a backslash, and appends its character to `text`.
void append_escape(std::string& text, std::string_view& rest) {
  constexpr std::string_view letters = "\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  if (skip(rest, "\n") || rest.empty()) return;
  if (begins_with_any(rest, letters)) {
    text += meanings[letters.find(take_character(rest))];
  } else if (const bool octal = begins_with_any(rest, "01234567"); octal || begins_with_any(rest, "xuU")) {
    const size_t length = octal ? 3 : skip(rest, "x") ? 2 : take_character(rest) == "u" ? 4 : 8;
    const std::string_view digits = rest.substr(0, length);
    uint32_t code = 0;
    const size_t read =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr -
        digits.data();
    if ((!octal && read < length) || code > 0x10ffff) fail("a string has a wrong escape");
    if (code >= 0xd800 && code < 0xe000) refuse("a surrogate in a string");
    append_utf8(text, code);
    rest.remove_prefix(read);
  } else if (rest[0] == 'N' || first_character_length(rest) > 1) {
    refuse("the escape \\{}", take_character(rest));
  } else {
    text += '\\';
  }
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() try {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != std::string_view::npos && !begins_with_any(rest_.substr(at + 1), "{%#"))
        at = rest_.find('{', at + 1);
      const std::string_view opener = read_text(std::min(at, rest_.size()));
      if (opener == "{#") {
        skip_comment();
      } else if (opener == "{{" || (opener == "{%" && !read_raw())) {
        read_tag(opener, opener == "{{" ? "}}" : "%}");
      }
    }
    add(Token::Type::end, "the end");
    return std::move(tokens_);
  } catch (const TemplateError& error) {
    throw error.on_line(line());
  }

 private:
  int line() {
    const size_t position = source_.size() - rest_.size();
    line_ += static_cast<int>(std::ranges::count(source_.substr(counted_, position - counted_), '\n'));
    counted_ = position;
    return line_;
  }

  void add(Token::Type type, std::string_view text) { tokens_.push_back({type, std::string(text), line()}); }

  // Emits `length` bytes as a text token. Consumes and returns the tag opener after them, if there is one.
  std::string_view read_text(size_t length) {
    const bool at_line_start =
        rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view text = rest_.substr(0, length);
    const std::string_view opener = rest_.substr(length, 2);
    rest_.remove_prefix(length + opener.size());
    if (skip(rest_, "-")) {
      text = strip_right(text);
    } else if (!skip(rest_, "+") && !opener.empty() && opener != "{{") {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || at_line_start) && strip_left(text.substr(last_line)).empty())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Token::Type::text, text);
    return opener;
  }

  void skip_comment() {
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) fail("a comment does not end");
    rest_.remove_prefix(end > 0 && begins_with_any(rest_.substr(end - 1), "+-") ? end - 1 : end);
    skip_closer(rest_, "#}");
  }

  bool read_raw() {
    std::string_view body = rest_;
    // As in Jinja, trim_blocks does not remove the newline after {% raw %}.
    if (!skip_word(body, "raw") || body.starts_with('+') || !(skip(body, "%}") || skip_closer(body, "%}")))
      return false;
    rest_ = body;
    for (size_t at = body.find("{%"); at != std::string_view::npos; at = body.find("{%", at + 1)) {
      std::string_view after = body.substr(at + 2);
      if (begins_with_any(after, "+-")) after.remove_prefix(1);
      if (!skip_word(after, "endraw") || !skip_closer(after, "%}")) continue;
      read_text(at);
      rest_ = after;
      return true;
    }
    fail("raw has no endraw");
  }

  void read_tag(std::string_view opener, std::string_view closer) {
    add(Token::Type::symbol, opener);
    // Count braces, since }} inside a dict literal does not end the tag.
    for (int braces = 0; !(rest_ = strip_left(rest_)).empty();) {
      if (braces == 0 && skip_closer(rest_, closer)) return add(Token::Type::symbol, closer);
      braces += (rest_[0] == '{') - (rest_[0] == '}');
      if (begins_with_any(rest_, decimal_digits)) {
        read_number();
      } else if (begins_with_any(rest_, name_characters)) {
        take(Token::Type::name, rest_.find_first_not_of(name_characters));
      } else if (begins_with_any(rest_, "'\"")) {
        read_string();
      } else if (begins_with_any(rest_, "+-*/%~[](){}=!<>.:|,")) {
        const bool doubled = begins_with_any(rest_, "*/") && rest_.substr(1).starts_with(rest_[0]);
        take(Token::Type::symbol,
             doubled || (begins_with_any(rest_, "=!<>") && rest_.substr(1).starts_with('=')) ? 2 : 1);
      } else {
        fail("unexpected {}", quote(take_character(rest_)));
      }
    }
  }

  void take(Token::Type type, size_t length) {
    add(type, rest_.substr(0, length));
    rest_.remove_prefix(tokens_.back().text.size());
  }

  void read_number() {
    std::string number;
    // Consumes `lead` and the digits after it, but only if there are digits.
    const auto read_digits = [&](std::string_view lead) {
      std::string_view rest = rest_;
      if (!skip(rest, lead) || !begins_with_any(rest, decimal_digits)) return false;
      number += lead;
      for (rest_ = rest; begins_with_any(rest, decimal_digits); skip(rest, "_")) {
        number += take_character(rest);
        rest_ = rest;
      }
      return true;
    };
    read_digits("");
    // After a dot a number is an index, as in pairs.0.1, so it has no fraction or exponent.
    const bool is_index = tokens_.back().type == Token::Type::symbol && tokens_.back().text == ".";
    const bool fraction = !is_index && read_digits(".");
    const bool exponent =
        !is_index &&
        std::ranges::any_of(std::initializer_list<std::string_view>{"e", "e-", "e+", "E", "E-", "E+"},
                            read_digits);
    add(fraction || exponent ? Token::Type::real : Token::Type::integer, number);
  }

  void read_string() {
    const std::string_view mark = take_character(rest_);
    std::string text;
    while (!skip(rest_, mark)) {
      if (rest_.empty()) fail("a string does not end");
      if (skip(rest_, "\\")) {
        append_escape(text, rest_);
      } else {
        text += take_character(rest_);
      }
    }
    add(Token::Type::string, text);
  }

  std::string_view source_;
  std::string_view rest_;
  std::vector<Token> tokens_;
  int line_ = 1;
  size_t counted_ = 0;  // how many bytes of the source `line_` accounts for
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (const size_t valid = valid_utf8_length(source); valid < source.size()) {
    fail("the template is not UTF-8 at byte {}", valid + 1);
  }
  std::string lines;
  while (!source.empty()) lines += skip(source, "\r\n") || skip(source, "\r") ? "\n" : take_character(source);
  if (lines.ends_with('\n')) lines.pop_back();
  return Lexer(lines).run();
}

}  // namespace infer_dist::text::jinja
