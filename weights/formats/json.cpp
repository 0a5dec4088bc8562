#include "weights/formats/json.h"

#include <nlohmann/json.hpp>

#include "core/base/error.h"

namespace infer_dist {
namespace {

void require_shallow(std::string_view text) {
  constexpr int max_depth = 32;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char character = text[i];
    if (character == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (character == '\\') ++i;
    } else if (character == '[' || character == '{') {
      if (++depth > max_depth) throw InputError("its JSON is nested more than {} deep", max_depth);
    } else if (character == ']' || character == '}') {
      --depth;
    }
  }
}

const nlohmann::json& member_of_type(const nlohmann::json& object, const char* key,
                                     nlohmann::json::value_t type, std::string_view expected) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type) {
    throw InputError("\"{}\" is missing or not {}", key, expected);
  }
  return *found;
}

int64_t as_count(const nlohmann::json& value, const char* key) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > uint64_t{1} << 62) {
    throw InputError("\"{}\" holds something that is not a size", key);
  }
  return value.get<int64_t>();
}

}  // namespace

nlohmann::json parse_shallow_json(std::string_view text) {
  require_shallow(text);
  nlohmann::json value = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!value.is_object()) throw InputError("it does not hold a valid JSON object");
  return value;
}

const nlohmann::json& object_at(const nlohmann::json& object, const char* key) {
  return member_of_type(object, key, nlohmann::json::value_t::object, "an object");
}

const nlohmann::json& list_at(const nlohmann::json& object, const char* key) {
  return member_of_type(object, key, nlohmann::json::value_t::array, "a list");
}

const std::string& text_at(const nlohmann::json& object, const char* key) {
  return member_of_type(object, key, nlohmann::json::value_t::string, "a string")
      .get_ref<const std::string&>();
}

int64_t count_at(const nlohmann::json& object, const char* key) {
  return as_count(member_of_type(object, key, nlohmann::json::value_t::number_unsigned, "a size"), key);
}

std::vector<int64_t> counts_at(const nlohmann::json& object, const char* key) {
  std::vector<int64_t> counts;
  for (const nlohmann::json& value : list_at(object, key)) counts.push_back(as_count(value, key));
  return counts;
}

}  // namespace infer_dist
