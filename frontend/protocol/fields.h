#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/sampling.h"

namespace infer_dist {

// Checked reading of JSON that users wrote. Every refusal is a RequestError.

nlohmann::json parse_json_object(std::string_view text);

// The text of a JSON string, or nothing for anything else.
std::string unescape_json_string(std::string_view quoted);

// A value, and what messages call it. Null counts as absent.
class Field {
 public:
  Field(const nlohmann::json* value, std::string_view name);
  // Absent too when `object` is not an object.
  static Field of(const nlohmann::json& object, std::string_view key);

  explicit operator bool() const { return value_ != nullptr; }
  bool boolean_or(bool fallback) const;

  // The rest need a value.
  const nlohmann::json& value() const { return *value_; }
  // Takes 8.0 too, which is how pandas writes a column of integers that has gaps.
  int64_t integer(int64_t lowest, int64_t highest = INT64_MAX) const;
  double number(double lowest, double highest) const;
  const std::string& string() const;
  // One string or a list of them, within the limits for stop strings.
  std::vector<std::string> stop_strings() const;
  // Throws "NAME must be EXPECTED, not VALUE".
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const nlohmann::json* value_;
  std::string_view name_;
};

// A sampling setting that a request, a flag and generation_config.json can all give.
struct SamplingField {
  std::string_view name;
  std::string_view flag;
  void (*read)(const Field& field, SamplingParams& sampling);
  std::string (*show)(const SamplingParams& sampling);
  bool is_penalty = false;
};
std::span<const SamplingField> sampling_fields();

}  // namespace infer_dist
