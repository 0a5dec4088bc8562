#include "models/config.h"

#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::models {
namespace {

double positive_number(const JsonField& field) {
  if (!field || !field.value().is_number() || field.number() <= 0) field.refuse("a number above zero");
  return field.number();
}

void require_list_of(const JsonField& field, size_t length, std::string_view entries) {
  if (!field || !field.value().is_array() || field.value().size() != length)
    field.refuse(fmt::format("a list of {} {}", length, entries));
}

}  // namespace

Config::Config(std::string_view json, std::string_view file)
    : document_(std::make_shared<const nlohmann::json>(parse_json_file(json, file))),
      object_(document_.get(), file) {}

std::vector<std::string> Config::keys() const {
  const std::vector<std::string_view> views = object_.keys();
  return {views.begin(), views.end()};
}

int32_t Config::count(const std::string& key, std::optional<int32_t> fallback, int32_t most) const {
  return fallback && !has(key) ? *fallback : static_cast<int32_t>(object_[key].integer(1, most));
}

int32_t Config::index(const std::string& key, int32_t fallback) const {
  return has(key) ? static_cast<int32_t>(object_[key].integer(0, INT32_MAX)) : fallback;
}

double Config::positive(const std::string& key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : positive_number(object_[key]);
}

std::string Config::text(const std::string& key, const std::optional<std::string>& fallback) const {
  return fallback && !has(key) ? *fallback : object_[key].string();
}

std::optional<Config> Config::object(const std::string& key) const {
  if (!has(key) || object_[key].keys().empty()) return std::nullopt;
  Config nested = *this;
  nested.object_ = object_[key];
  return nested;
}

std::vector<int32_t> Config::indices(const std::string& key) const {
  if (!has(key)) return {};
  const std::vector<int64_t> wide = object_[key].integers(0, INT32_MAX);
  return {wide.begin(), wide.end()};
}

std::vector<std::string> Config::texts(const std::string& key) const {
  if (!has(key)) return {};
  std::vector<std::string> result;
  for (const JsonField& item : object_[key].items()) result.push_back(item.string());
  return result;
}

std::vector<float> Config::positives(const std::string& key, size_t length) const {
  require_list_of(object_[key], length, "numbers above zero");
  std::vector<float> result;
  for (const JsonField& item : object_[key].items())
    result.push_back(static_cast<float>(positive_number(item)));
  return result;
}

std::vector<std::string> Config::texts(const std::string& key, size_t length) const {
  require_list_of(object_[key], length, "strings");
  return texts(key);
}

void Config::refuse(const std::string& key, std::string_view reason) const {
  std::string shown = "missing";
  if (const JsonField field = object_[key]) {
    const nlohmann::json& value = field.value();
    shown = value.is_string() ? quote(field.string()) : value.is_primitive() ? value.dump() : "set";
  }
  throw InputError("{}: {} is {}, {}", object_.root(), full_name(key), shown, reason);
}

}  // namespace infer_dist::models
