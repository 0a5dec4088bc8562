#include "runtime/config/speculative_config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/protocol/fields.h"

namespace infer_dist::runtime {
namespace {

bool uses_draft_model(const nlohmann::json& object) {
  const frontend::Field method = frontend::Field::of(object, "method");
  if (!method) return static_cast<bool>(frontend::Field::of(object, "model"));
  if (method.string() != "ngram" && method.string() != "draft_model")
    method.refuse(R"("ngram" or "draft_model")");
  return method.string() == "draft_model";
}

SpeculativeConfig read_speculative_keys(const nlohmann::json& object) {
  SpeculativeConfig config;
  std::vector<std::string_view> known = {"method"};
  const auto take = [&](std::string_view key) {
    return frontend::Field::of(object, known.emplace_back(key));
  };
  const auto take_count = [&](std::string_view key, int32_t fallback, int32_t least, int32_t most) {
    const frontend::Field field = take(key);
    return field ? static_cast<int32_t>(field.integer(least, most)) : std::clamp(fallback, least, most);
  };
  config.most_drafts = take_count("num_speculative_tokens", config.most_drafts, 1, 32);
  config.back_off = take("back_off").boolean_or(config.back_off);
  const bool with_model = uses_draft_model(object);
  if (with_model) {
    const frontend::Field model = take("model");
    if (!model || model.string().empty()) throw InputError("the method draft_model needs a model");
    config.model = model.string();
    if (config.model.find('\0') != std::string::npos) model.refuse("a name without NUL bytes");
  } else {
    constexpr int32_t longest = 64;
    const frontend::Field shortest = frontend::Field::of(object, "prompt_lookup_min");
    const auto least = static_cast<int32_t>(shortest ? shortest.integer(1, longest) : 1);
    config.longest_match = take_count("prompt_lookup_max", config.longest_match, least, longest);
    config.shortest_match = take_count("prompt_lookup_min", config.shortest_match, 1, config.longest_match);
  }
  for (const auto& [key, value] : object.items()) {
    if (value.is_null() || std::ranges::count(known, key) > 0) continue;
    throw InputError("the method {} has no key {}; it has {}", with_model ? "draft_model" : "ngram",
                     quote(key), fmt::join(known, ", "));
  }
  return config;
}

}  // namespace

SpeculativeConfig parse_speculative_config(const std::string& text) {
  try {
    SpeculativeConfig config = read_speculative_keys(frontend::parse_json_object(text));
    config.text = text;
    return config;
  } catch (const InputError& error) {
    throw InputError("--speculative-config: {}", error.what());
  }
}

}  // namespace infer_dist::runtime
