#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

// An object of config.json. A null counts as absent. A missing key without a fallback, or a value of the
// wrong kind, is an InputError that names the key.
class Config {
 public:
  static constexpr int32_t largest_count = 1 << 24;

  explicit Config(std::string_view json, std::string_view file = "config.json");

  std::vector<std::string> keys() const;
  bool has(const std::string& key) const;
  // For the few keys whose null does not mean their default.
  bool is_null(const std::string& key) const;
  // `key` if that is present, and else `other`.
  std::string either(const std::string& key, const std::string& other) const {
    return has(key) ? key : other;
  }

  // A whole number from 1 up to `most`.
  int32_t count(const std::string& key, std::optional<int32_t> fallback = {},
                int32_t most = largest_count) const;
  // A whole number from 0 up.
  int32_t index(const std::string& key, int32_t fallback) const;
  // A number above zero.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  // An empty one counts as absent.
  std::optional<Config> object(const std::string& key) const;
  // A list of whole numbers from 0 up; empty if it is absent.
  std::vector<int32_t> indices(const std::string& key) const;
  // A list of texts; empty if it is absent.
  std::vector<std::string> texts(const std::string& key) const;
  // Lists of exactly `length` entries.
  std::vector<float> positives(const std::string& key, size_t length) const;
  std::vector<std::string> texts(const std::string& key, size_t length) const;

  // With the keys of the objects around it, as in "rope_scaling.factor".
  std::string full_name(const std::string& key) const { return path_ + key; }
  // "config.json: `key` is VALUE, " and then `reason`.
  [[noreturn]] void refuse(const std::string& key, std::string_view reason) const;

 private:
  Config(std::shared_ptr<const nlohmann::json> object, std::string_view file, std::string path);

  template <typename T, typename Accepts>
  T read(const std::string& key, const std::optional<T>& fallback, std::string_view expected,
         Accepts accepts) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string file_;
  std::string path_;  // of a nested object, with a dot at its end
};

}  // namespace infer_dist
