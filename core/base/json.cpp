#include "core/base/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist {
namespace {

// The parser's message, without its prefix and without its quotation of the input, which can be of any
// length.
std::string_view syntax_reason(std::string_view message) {
  if (const size_t dash = message.find(" - "); dash != std::string_view::npos)
    message.remove_prefix(dash + 3);
  return message.substr(0, message.find("; last read"));
}

bool is_int64(const nlohmann::json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>() <= INT64_MAX;
  if (!value.is_number_float()) return value.is_number_integer();
  const auto real = value.get<double>();
  return std::abs(real) <= 0x1p53 && real == std::floor(real);
}

}  // namespace

int64_t json_nesting(std::string_view text) {
  int64_t deepest = 0;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (byte == '\\') ++at;
    } else if (byte == '[' || byte == '{') {
      deepest = std::max(deepest, ++depth);
    } else if (byte == ']' || byte == '}') {
      --depth;
    }
  }
  return deepest;
}

nlohmann::json parse_json(std::string_view text) {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw InputError("invalid JSON at byte {}: {}", error.byte, syntax_reason(error.what()));
  } catch (const nlohmann::json::out_of_range&) {
    throw InputError("invalid JSON: a number is too large");
  }
}

nlohmann::json parse_json_file(std::string_view text, std::string_view name) {
  constexpr int64_t deepest = 64;
  nlohmann::json document;
  const JsonField root(&document, name);
  if (json_nesting(text) > deepest) root.fail(fmt::format("JSON is nested more than {} deep", deepest));
  try {
    document = parse_json(text);
  } catch (const InputError& error) {
    root.fail(error.what());
  }
  if (!document.is_object()) root.refuse("a JSON object");
  return document;
}

std::string describe_json(const nlohmann::json& value) {
  if (value.is_string()) return "the text " + quote(value.get_ref<const std::string&>());
  if (value.is_array()) return fmt::format("a list of {}", value.size());
  if (value.is_object()) return "an object";
  return value.is_number_float() ? fmt::format("{}", value.get<double>()) : value.dump();
}

bool JsonField::is_null() const { return is_missing() || value_->is_null(); }

bool JsonField::is_object() const { return !is_missing() && value_->is_object(); }

JsonField JsonField::operator[](std::string_view key) const {
  if (!is_object()) refuse("an object");
  const auto member = value_->find(std::string(key));
  // A key from the file may be long or hold control characters, and is then shown in quotes.
  const std::string quoted = quote(key);
  const std::string shown = quoted.size() == key.size() + 2 ? std::string(key) : quoted;
  return child(member == value_->end() ? nullptr : &*member, path_.empty() ? shown : path_ + '.' + shown);
}

std::vector<std::string_view> JsonField::keys() const {
  if (!is_object()) refuse("an object");
  std::vector<std::string_view> result;
  for (const auto& [key, member] : value_->get_ref<const nlohmann::json::object_t&>())
    result.emplace_back(key);
  return result;
}

std::vector<JsonField> JsonField::items() const {
  if (is_missing() || !value_->is_array()) refuse("a list");
  std::vector<JsonField> result;
  for (const nlohmann::json& item : *value_)
    result.push_back(child(&item, fmt::format("{}[{}]", path_, result.size())));
  return result;
}

bool JsonField::boolean_or(bool when_null) const {
  if (is_null()) return when_null;
  if (!value_->is_boolean()) refuse("true or false");
  return value_->get<bool>();
}

int64_t JsonField::integer(int64_t lowest, int64_t highest) const {
  if (!is_missing() && is_int64(*value_)) {
    const auto result = value_->get<int64_t>();
    if (result >= lowest && result <= highest) return result;
  }
  if (highest < INT64_MAX) refuse(fmt::format("an integer from {} to {}", lowest, highest));
  refuse(lowest == INT64_MIN ? "a 64-bit integer" : fmt::format("a 64-bit integer of at least {}", lowest));
}

std::vector<int64_t> JsonField::integers(int64_t lowest, int64_t highest) const {
  std::vector<int64_t> result;
  for (const JsonField& item : items()) result.push_back(item.integer(lowest, highest));
  return result;
}

double JsonField::number() const {
  if (is_missing() || !value_->is_number()) refuse("a number");
  return value_->get<double>();
}

double JsonField::number(double lowest, double highest) const {
  if (!is_missing() && value_->is_number()) {
    const auto result = value_->get<double>();
    if (result >= lowest && result <= highest) return result;
  }
  refuse(fmt::format("a number from {} to {}", lowest, highest));
}

const std::string& JsonField::string() const {
  if (is_missing() || !value_->is_string()) refuse("a string");
  return value_->get_ref<const std::string&>();
}

void JsonField::refuse(std::string_view expected) const {
  const std::string subject = name().empty() ? "it" : name();
  if (is_missing()) raise(fmt::format("{} is missing, but must be {}", subject, expected));
  raise(fmt::format("{} must be {}, not {}", subject, expected, describe_json(*value_)));
}

void JsonField::fail(std::string_view reason) const {
  raise(name().empty() ? std::string(reason) : fmt::format("{}: {}", name(), reason));
}

JsonField JsonField::child(const nlohmann::json* value, std::string path) const {
  JsonField field(value, root_, thrower_);
  field.path_ = std::move(path);
  return field;
}

std::string JsonField::name() const {
  return fmt::format("{}{}{}", root_, root_.empty() || path_.empty() ? "" : ": ", path_);
}

void JsonField::raise(const std::string& message) const {
  if (thrower_ != nullptr) thrower_(message);
  throw InputError("{}", message);
}

}  // namespace infer_dist
