#include "models/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist {
namespace {

using Json = nlohmann::json;

std::shared_ptr<const Json> parse_config(std::string_view text, std::string_view file) {
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > 64) throw InputError("{} is nested too deeply", file);
    return true;
  };
  try {
    auto object = std::make_shared<const Json>(Json::parse(text, limit_depth));
    if (!object->is_object()) throw InputError("{} is not a JSON object", file);
    return object;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();  // "[json.exception.KIND] reason"
    throw InputError("{} is not valid JSON: {}", file, quote(reason.substr(reason.find(' ') + 1)));
  }
}

bool is_whole(const Json& value, int32_t least, int32_t most) {
  const double number = value.is_number() ? value.get<double>() : -1;
  return number >= least && number <= most && number == std::floor(number);
}

bool is_index(const Json& value) { return is_whole(value, 0, INT32_MAX); }
bool is_positive(const Json& value) { return value.is_number() && value.get<double>() > 0; }
bool is_text(const Json& value) { return value.is_string(); }

auto is_list(size_t length, bool (*accepts)(const Json&)) {
  return [=](const Json& value) {
    return value.is_array() && value.size() == length && std::all_of(value.begin(), value.end(), accepts);
  };
}

}  // namespace

Config::Config(std::string_view json, std::string_view file)
    : object_(parse_config(json, file)), file_(file) {}

Config::Config(std::shared_ptr<const Json> object, std::string_view file, std::string path)
    : object_(std::move(object)), file_(file), path_(std::move(path)) {}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& entry : object_->items()) keys.push_back(entry.key());
  return keys;
}

bool Config::has(const std::string& key) const {
  return object_->contains(key) && !object_->at(key).is_null();
}

bool Config::is_null(const std::string& key) const { return object_->contains(key) && !has(key); }

void Config::refuse(const std::string& key, std::string_view reason) const {
  std::string value = "missing";
  if (has(key)) {
    const Json& found = object_->at(key);
    value = found.is_string() ? quote(found.get<std::string>()) : found.is_primitive() ? found.dump() : "set";
  }
  throw InputError("{}: {} is {}, {}", file_, full_name(key), value, reason);
}

template <typename T, typename Accepts>
T Config::read(const std::string& key, const std::optional<T>& fallback, std::string_view expected,
               Accepts accepts) const {
  if (!has(key) && fallback) return *fallback;
  if (!has(key) || !accepts(object_->at(key))) refuse(key, fmt::format("but must be {}", expected));
  return object_->at(key).get<T>();
}

int32_t Config::count(const std::string& key, std::optional<int32_t> fallback, int32_t most) const {
  return read(key, fallback, fmt::format("a whole number from 1 to {}", most),
              [&](const Json& value) { return is_whole(value, 1, most); });
}

int32_t Config::index(const std::string& key, int32_t fallback) const {
  return read<int32_t>(key, fallback, "a whole number from 0 up", is_index);
}

double Config::positive(const std::string& key, std::optional<double> fallback) const {
  return read(key, fallback, "a number above zero", is_positive);
}

bool Config::flag(const std::string& key, bool fallback) const {
  return read<bool>(key, fallback, "true or false", [](const Json& value) { return value.is_boolean(); });
}

std::string Config::text(const std::string& key, const std::optional<std::string>& fallback) const {
  return read(key, fallback, "a string", is_text);
}

std::optional<Config> Config::object(const std::string& key) const {
  if (!has(key)) return std::nullopt;
  if (!object_->at(key).is_object()) refuse(key, "but must be an object");
  if (object_->at(key).empty()) return std::nullopt;
  return Config({object_, &object_->at(key)}, file_, full_name(key) + ".");
}

std::vector<int32_t> Config::indices(const std::string& key) const {
  return read<std::vector<int32_t>>(key, std::vector<int32_t>(), "a list of whole numbers from 0 up",
                                    [](const Json& value) { return is_list(value.size(), is_index)(value); });
}

std::vector<std::string> Config::texts(const std::string& key) const {
  return read<std::vector<std::string>>(
      key, std::vector<std::string>(), "a list of strings",
      [](const Json& value) { return is_list(value.size(), is_text)(value); });
}

std::vector<float> Config::positives(const std::string& key, size_t length) const {
  return read<std::vector<float>>(key, {}, fmt::format("a list of {} numbers above zero", length),
                                  is_list(length, is_positive));
}

std::vector<std::string> Config::texts(const std::string& key, size_t length) const {
  return read<std::vector<std::string>>(key, {}, fmt::format("a list of {} strings", length),
                                        is_list(length, is_text));
}

}  // namespace infer_dist
