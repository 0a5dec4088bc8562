#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/base/error.h"
#include "frontend/io/input_codec.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

// What may surround the top-level values: white space, and the bytes of a byte order mark.
constexpr std::string_view around_arrays = " \t\r\n\xEF\xBB\xBF";

bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

// Turns each element of a JSON array, or each object in a sequence of objects, into one line.
//
// It only tracks strings and brackets, so a syntax error inside an element fails just that request. An error
// that hides where an element ends would shift or swallow the others, so it fails the whole input.
//
// White space inside an element collapses to one space, or to none next to a bracket, which undoes
// indentation.
class JsonValuesCodec final : public InputCodec {
 public:
  enum class Layout { array, objects };

  explicit JsonValuesCodec(Layout layout) : layout_(layout) {}

  void decode(std::string_view bytes, std::string& decoded) override {
    for (const char byte : bytes) {
      if (place_ == Place::in_string || place_ == Place::in_escape) {
        read_string(byte, decoded);
      } else if (is_one_of(byte, place_ == Place::outside ? around_arrays : json_space)) {
        spaced_ = true;
        if (byte == '\n') ++text_line_;
      } else {
        read_token(byte, decoded);
      }
    }
  }

  void finish() const override {
    if (place_ == Place::outside) return;
    if (layout_ == Layout::objects)
      throw InputError("is cut short: its object {} is not closed", elements_ + 1);
    throw InputError("is cut short: its JSON array is not closed after {} elements", elements_);
  }

 private:
  enum class Place { outside, before_element, in_element, in_string, in_escape, after_element };

  void read_string(char byte, std::string& decoded) {
    if (byte == '\n') refuse("a string is not closed");
    decoded += byte;
    if (place_ == Place::in_escape) {
      place_ = Place::in_string;
    } else if (byte == '\\') {
      place_ = Place::in_escape;
    } else if (byte == '"') {
      place_ = Place::in_element;
    }
  }

  void read_token(char byte, std::string& decoded) {
    if (place_ == Place::outside && layout_ == Layout::objects) {
      if (byte != '{') refuse("something stands between two objects");
      read_element(byte, decoded);
    } else if (place_ == Place::outside) {
      // Arrays that were joined with cat count as one.
      if (byte != '[') refuse("something follows the array");
      place_ = Place::before_element;
    } else if (depth_ == 0 && is_one_of(byte, ",]")) {
      if (place_ == Place::before_element && byte == ',') refuse("an element is missing");
      if (place_ == Place::in_element) end_element(decoded);
      place_ = byte == ',' ? Place::before_element : Place::outside;
    } else if (depth_ == 0 && (byte == '}' || (place_ != Place::before_element && !continues_word(byte)))) {
      refuse("a comma is missing, or a bracket is too many");
    } else {
      read_element(byte, decoded);
    }
  }

  // Whether `byte` continues an unquoted scalar, such as a number or `null`.
  bool continues_word(char byte) const {
    return place_ == Place::in_element && !spaced_ && !is_one_of(byte, "{[\"");
  }

  void read_element(char byte, std::string& decoded) {
    const bool opens = is_one_of(byte, "{[");
    const bool closes = is_one_of(byte, "}]");
    if (std::exchange(spaced_, false) && depth_ > 0 && !after_opening_ && !closes) decoded += ' ';
    decoded += byte;
    after_opening_ = opens;
    place_ = byte == '"' ? Place::in_string : Place::in_element;
    if (opens && depth_++ == 0) closing_ = byte == '{' ? '}' : ']';
    if (closes && --depth_ == 0) {
      if (byte != closing_) refuse("a bracket is not closed");
      end_element(decoded);
    }
  }

  void end_element(std::string& decoded) {
    decoded += '\n';
    ++elements_;
    place_ = layout_ == Layout::array ? Place::after_element : Place::outside;
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw InputError("is a damaged {}: {} on line {} of its text, after {} elements",
                     layout_ == Layout::array ? "JSON array" : "run of JSON objects", reason, text_line_,
                     elements_);
  }

  Layout layout_;
  Place place_ = Place::outside;
  int64_t depth_ = 0;    // bracket depth inside the current element
  char closing_ = 0;     // the bracket that will end the current element
  bool spaced_ = false;  // white space was skipped since the last byte written
  bool after_opening_ = false;
  int64_t elements_ = 0;
  int64_t text_line_ = 1;
};

}  // namespace

// Only an array of objects, or one that breaks the line after "[", counts as an array file. A first line such
// as [1, 2], an [] before a request, or a lone { before another object is just a bad request in a JSON lines
// file.
CodecDetection detect_json_values(std::string_view beginning, bool ended) {
  using Layout = JsonValuesCodec::Layout;
  constexpr size_t max_bytes = 4096;
  const bool may_wait = !ended && beginning.size() < max_bytes;
  std::string_view rest = beginning.substr(0, max_bytes);
  const auto skip = [&](std::string_view bytes) {
    rest.remove_prefix(std::min(rest.find_first_not_of(bytes), rest.size()));
  };
  const auto take = [&](char byte) {
    const bool found = rest.starts_with(byte);
    if (found) rest.remove_prefix(1);
    return found;
  };
  skip(around_arrays);
  if (take('{')) {
    skip(" \t\r");
    const bool indented = take('\n');
    skip(json_space);
    if (indented && take('"')) return {.codec = std::make_unique<JsonValuesCodec>(Layout::objects)};
    return {.needs_more = rest.empty() && may_wait};
  }
  bool opened = false;
  for (; take('['); skip(around_arrays)) {
    opened = true;
    skip(" \t\r");
    if (take('{') || take('\n')) return {.codec = std::make_unique<JsonValuesCodec>(Layout::array)};
    if (!take(']') && !rest.empty()) return {};
  }
  if (!rest.empty()) return {};
  if (may_wait) return {.needs_more = true};
  return {.codec = opened ? std::make_unique<JsonValuesCodec>(Layout::array) : nullptr};
}

}  // namespace infer_dist::frontend
