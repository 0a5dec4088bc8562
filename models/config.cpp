#include "models/config.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/format.h"

namespace infer_dist {
namespace {

using Json = nlohmann::json;

std::shared_ptr<const Json> parse_config(std::string_view text) {
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > 64) throw InputError("config.json is nested too deeply");
    return true;
  };
  try {
    auto object = std::make_shared<const Json>(Json::parse(text, limit_depth));
    if (!object->is_object()) throw InputError("config.json is not a JSON object");
    return object;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();  // "[json.exception.KIND] reason"
    throw InputError("config.json is not valid JSON: {}", quote(reason.substr(reason.find(' ') + 1)));
  }
}

}  // namespace

Config::Config(std::string_view json) : object_(parse_config(json)) {}

Config::Config(std::shared_ptr<const Json> object, std::string path)
    : object_(std::move(object)), path_(std::move(path)) {}

bool Config::has(const std::string& key) const {
  return object_->contains(key) && !object_->at(key).is_null();
}

void Config::refuse(const std::string& key, std::string_view reason) const {
  std::string value = "missing";
  if (has(key)) {
    const Json& found = object_->at(key);
    value = found.is_string() ? quote(found.get<std::string>()) : found.is_primitive() ? found.dump() : "set";
  }
  throw InputError("config.json: {}{} is {}, {}", path_, key, value, reason);
}

template <typename T, typename Accepts>
T Config::read(const std::string& key, const std::optional<T>& fallback, std::string_view expected,
               Accepts accepts) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key) || !accepts(object_->at(key))) refuse(key, fmt::format("but must be {}", expected));
  return object_->at(key).get<T>();
}

int32_t Config::count(const std::string& key, std::optional<int32_t> fallback, int32_t most) const {
  return read(key, fallback, fmt::format("a whole number from 1 to {}", most), [&](const Json& value) {
    const double number = value.is_number() ? value.get<double>() : 0;
    return number >= 1 && number <= most && number == std::floor(number);
  });
}

double Config::positive(const std::string& key, std::optional<double> fallback) const {
  return read(key, fallback, "a number above zero",
              [](const Json& value) { return value.is_number() && value.get<double>() > 0; });
}

bool Config::flag(const std::string& key, bool fallback) const {
  return read<bool>(key, fallback, "true or false", [](const Json& value) { return value.is_boolean(); });
}

std::string Config::text(const std::string& key, const std::optional<std::string>& fallback) const {
  return read(key, fallback, "a string", [](const Json& value) { return value.is_string(); });
}

std::optional<Config> Config::object(const std::string& key) const {
  if (!has(key)) return std::nullopt;
  if (!object_->at(key).is_object()) refuse(key, "but must be an object");
  return Config({object_, &object_->at(key)}, path_ + key + ".");
}

}  // namespace infer_dist
