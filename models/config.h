#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/json.h"

namespace infer_dist::models {

// An object of config.json, read as transformers does: a key that is absent or null takes the `fallback`. A
// key that is needed and missing, or a value of the wrong kind, is an InputError that names the key.
class Config {
 public:
  static constexpr int32_t largest_count = 1 << 24;

  // `file` is for messages, and must outlive this object.
  explicit Config(std::string_view json, std::string_view file = "config.json");

  std::vector<std::string> keys() const;
  bool has(const std::string& key) const { return !object_[key].is_null(); }
  // Whether the key is there with the value null. For a few keys that means "off", and not the default.
  bool is_null(const std::string& key) const { return !has(key) && !object_[key].is_missing(); }
  // For a setting with two names: `key` if the config has that, and otherwise `other`.
  std::string either(const std::string& key, const std::string& other) const {
    return has(key) ? key : other;
  }

  // An integer from 1 to `most`.
  int32_t count(const std::string& key, std::optional<int32_t> fallback = {},
                int32_t most = largest_count) const;
  // An integer from 0 up.
  int32_t index(const std::string& key, int32_t fallback) const;
  // A number above zero.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const { return object_[key].boolean_or(fallback); }
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  // A nested object. An empty one counts as absent.
  std::optional<Config> object(const std::string& key) const;

  // Lists of any length, which are empty if the key is absent.
  std::vector<int32_t> indices(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;
  // Lists that must be there, with exactly `length` entries.
  std::vector<float> positives(const std::string& key, size_t length) const;
  std::vector<std::string> texts(const std::string& key, size_t length) const;

  // The key's full path, such as "rope_scaling.factor".
  std::string full_name(const std::string& key) const { return object_[key].path(); }
  // Refuses a well-formed setting: throws "config.json: `key` is VALUE, `reason`".
  [[noreturn]] void refuse(const std::string& key, std::string_view reason) const;

 private:
  std::shared_ptr<const nlohmann::json> document_;
  JsonField object_;  // the document, or an object inside it
};

}  // namespace infer_dist::models
