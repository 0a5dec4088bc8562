#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

// Checked reading of JSON that someone else wrote: configs, checkpoint indexes, tokenizers and requests.

namespace infer_dist {

// How deep lists and objects nest in `text`. It takes linear time on any bytes, valid JSON or not.
int64_t json_nesting(std::string_view text);

// Throws an InputError with the position of a syntax error. Check `json_nesting` first: copying or printing a
// deeply nested value overflows the stack.
nlohmann::json parse_json(std::string_view text);

// Parses a file that must hold one object, and refuses deep nesting. Error messages begin with `name`, unless
// that is empty.
nlohmann::json parse_json_file(std::string_view text, std::string_view name);

// A value in a JSON document, with the path that leads to it. Reading the value as the wrong type throws an
// error such as "config.json: rope_scaling.factor must be a number, not a list of 2". The value may be
// missing, which for most purposes is the same as null.
class JsonField {
 public:
  using Thrower = void (*)(const std::string& message);

  // `value` is nullptr for a missing value. `root` is the document's name in messages, such as a file's name.
  // Both must outlive this field and the fields made from it. Errors are thrown as InputError. To throw
  // another type, pass a `thrower`, which is called with the message.
  JsonField(const nlohmann::json* value, std::string_view root, Thrower thrower = nullptr)
      : value_(value), root_(root), thrower_(thrower) {}

  bool is_missing() const { return value_ == nullptr; }
  bool is_null() const;  // or missing
  explicit operator bool() const { return !is_null(); }
  bool is_object() const;
  // The value must not be missing.
  const nlohmann::json& value() const { return *value_; }
  std::string_view root() const { return root_; }
  // The path from the document's root, such as "added_tokens[3].content".
  const std::string& path() const { return path_; }

  // An object's member, which may be missing.
  JsonField operator[](std::string_view key) const;
  std::vector<std::string_view> keys() const;
  std::vector<JsonField> items() const;

  bool boolean_or(bool when_null) const;
  // Also takes 8.0, which is how pandas writes a column of integers that has gaps.
  int64_t integer(int64_t lowest, int64_t highest = INT64_MAX) const;
  std::vector<int64_t> integers(int64_t lowest, int64_t highest) const;
  double number() const;
  double number(double lowest, double highest) const;
  const std::string& string() const;

  // Throws "NAME must be `expected`, not VALUE".
  [[noreturn]] void refuse(std::string_view expected) const;
  // Throws "NAME: `reason`".
  [[noreturn]] void fail(std::string_view reason) const;

 private:
  JsonField child(const nlohmann::json* value, std::string path) const;
  std::string name() const;
  [[noreturn]] void raise(const std::string& message) const;

  const nlohmann::json* value_;
  std::string_view root_;
  std::string path_;
  Thrower thrower_;
};

// Describes a value for an error message. The text is short, however large the value is.
std::string describe_json(const nlohmann::json& value);

}  // namespace infer_dist
