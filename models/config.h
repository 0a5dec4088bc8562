#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace infer_dist {

// An object of config.json. A null counts as absent. A missing key without a fallback, or a value of the
// wrong kind, is an InputError that names the key.
class Config {
 public:
  explicit Config(std::string_view json);

  bool has(const std::string& key) const;
  // A whole number from 1 up to `most`.
  int32_t count(const std::string& key, std::optional<int32_t> fallback = {}, int32_t most = 1 << 24) const;
  // A number above zero.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  std::optional<Config> object(const std::string& key) const;

  // "config.json: `key` is VALUE, " and then `reason`.
  [[noreturn]] void refuse(const std::string& key, std::string_view reason) const;

 private:
  Config(std::shared_ptr<const nlohmann::json> object, std::string path);

  template <typename T, typename Accepts>
  T read(const std::string& key, const std::optional<T>& fallback, std::string_view expected,
         Accepts accepts) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string path_;  // of a nested object, with a dot at its end
};

}  // namespace infer_dist
