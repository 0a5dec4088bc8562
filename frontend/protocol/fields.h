#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/json.h"
#include "core/ops/sampling.h"

namespace infer_dist::frontend {

// Checked reading of JSON that users wrote. Every refusal is a RequestError.

nlohmann::json parse_json_object(std::string_view text);

// Decodes a quoted JSON string. Returns "" if `quoted` is not a valid JSON string.
std::string unescape_json_string(std::string_view quoted);

// A JsonField of a request, whose errors are RequestErrors with the code invalid_request.
class Field : public JsonField {
 public:
  Field(const nlohmann::json* value, std::string_view name);
  // A member of `object`, named by its key alone. It is missing if it is null, or if `object` is not an
  // object.
  static Field of(const nlohmann::json& object, std::string_view key);

  // One string or a list of them, within the limits for stop strings. The field must not be missing.
  std::vector<std::string> stop_strings() const;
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

}  // namespace infer_dist::frontend
