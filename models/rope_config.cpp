#include "models/rope_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/error.h"
#include "core/base/format.h"

// Frequencies are computed in float32, with the same order of operations as in transformers. The angle is
// position times frequency, so a large position magnifies a frequency's rounding error. More precise
// frequencies would therefore give logits that differ from transformers'.

namespace infer_dist::models {
namespace {

// Divides the low frequencies by `factor`, keeps the high ones, and interpolates between the two by the
// number of rotations within the original `length`.
void scale_as_llama3(std::vector<float>& frequencies, const Config& scaling, float length) {
  const auto factor = static_cast<float>(scaling.positive("factor"));
  const auto low = static_cast<float>(scaling.positive("low_freq_factor"));
  const auto high = static_cast<float>(scaling.positive("high_freq_factor"));
  if (high < low) scaling.refuse("high_freq_factor", "but must not be below low_freq_factor");
  for (float& frequency : frequencies) {
    const float turns = length / (2 * std::numbers::pi_v<float> / frequency);
    if (turns <= low) {
      frequency /= factor;
    } else if (turns < high) {
      const float kept = (turns - low) / (high - low);
      frequency = (1 - kept) * frequency / factor + kept * frequency;
    }
  }
}

// YaRN also divides only the low frequencies, but its ramp is linear in the pair's index.
void scale_as_yarn(Rope& rope, const Config& scaling, double base, double length, double factor) {
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_with = [&](double turns) {
    return pairs * std::log(length / (turns * 2 * std::numbers::pi)) / std::log(base);
  };
  double first = pair_with(scaling.positive("beta_fast", 32));
  double last = pair_with(scaling.positive("beta_slow", 1));
  if (scaling.flag("truncate", !scaling.is_null("truncate"))) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const auto span = static_cast<float>(first == last ? 0.001 : last - first);
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const float slowed = std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / span, 0.F, 1.F);
    float& frequency = rope.frequencies[pair];
    frequency = slowed * (frequency / static_cast<float>(factor)) + (1 - slowed) * frequency;
  }

  const auto gain = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double usual = scaling.has("mscale") && scaling.has("mscale_all_dim")
                           ? gain(scaling.positive("mscale")) / gain(scaling.positive("mscale_all_dim"))
                           : gain(1);
  rope.magnitude = static_cast<float>(scaling.positive("attention_factor", usual));
}

// LongRoPE lists a divisor for each frequency: one list for short sequences, and another for long ones.
void scale_as_longrope(Rope& rope, const Config& scaling, double length, double factor) {
  const auto divide = [&](std::vector<float>& frequencies, const char* key) {
    std::ranges::transform(frequencies, scaling.positives(key, frequencies.size()), frequencies.begin(),
                           std::divides<>());
  };
  rope.long_frequencies = rope.frequencies;
  divide(rope.frequencies, "short_factor");
  divide(rope.long_frequencies, "long_factor");
  const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(length));
  rope.magnitude = static_cast<float>(scaling.positive("attention_factor", usual));
}

// How many elements of each head are rotated.
int32_t rotary_width(const Config& config, const RopeSource& source, int32_t head_size) {
  const bool is_nested = source.parameters && source.parameters->has("partial_rotary_factor");
  const Config& place = is_nested ? *source.parameters : config;
  const std::string key = is_nested ? "partial_rotary_factor" : source.fraction_key;
  const double share = place.positive(key, source.fraction.value_or(1));
  if (share == 1) {
    if (head_size % 2 != 0) config.refuse("head_dim", "but rotary embedding needs an even head size");
    return head_size;
  }
  if (!source.fraction) place.refuse(key, "but only 1 is supported in this family");
  const int32_t width = share < 1 ? static_cast<int32_t>(head_size * share) : 0;
  if (width == 0 || width % 2 != 0) place.refuse(key, "but must leave an even part of a head");
  return width;
}

RopeScaling scaling_of(const Config& parameters, const RopeTypes& types) {
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (parameters.has(layer_type))
      parameters.refuse(layer_type, "but all layers of this family have the same RoPE");
  }
  const std::string key = parameters.either("rope_type", "type");
  const auto type = types.find(parameters.text(key, "default"));
  if (type != types.end()) return type->second;
  std::string known;
  for (const auto& [name, scaling] : types) known.append(known.empty() ? "" : ", ").append(name);
  parameters.refuse(key, "which is not supported; these are: " + known);
}

bool reads_key(RopeScaling scaling, std::string_view key) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::count(keys, key) > 0;
  };
  if (is_one_of(
          {"rope_type", "type", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings"}))
    return true;
  switch (scaling) {
    case RopeScaling::none: return false;
    case RopeScaling::linear: return key == "factor";
    case RopeScaling::llama3: return is_one_of({"factor", "low_freq_factor", "high_freq_factor"});
    case RopeScaling::yarn:
      return is_one_of(
          {"factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"});
    case RopeScaling::longrope:
      return is_one_of({"factor", "attention_factor", "short_factor", "long_factor"});
  }
  return false;
}

// Warns of each key that this scaling type does not read. transformers ignores such keys too, but other
// engines apply some of them, such as attn_factor, so the user may expect an effect.
void warn_of_unread_keys(const Config& parameters, RopeScaling scaling, ModelInfo& info) {
  for (const std::string& key : parameters.keys()) {
    if (!parameters.has(key) || reads_key(scaling, key)) continue;
    info.warnings.push_back(fmt::format(
        "{} in config.json is not a setting of its rotary type, and has no effect, as in transformers",
        quote(parameters.full_name(key))));
  }
}

Rope read_rope_from(const Config& config, const RopeSource& source, int32_t head_size, ModelInfo& info) {
  const double base =
      source.parameters ? source.parameters->positive("rope_theta", source.base) : source.base;
  const int32_t width = rotary_width(config, source, head_size);
  Rope rope{.head_size = head_size};
  for (int32_t element = 0; element < width; element += 2) {
    rope.frequencies.push_back(
        1 / std::pow(static_cast<float>(base), static_cast<float>(element) / static_cast<float>(width)));
  }
  if (!source.parameters) return rope;

  const Config& scaling = *source.parameters;
  constexpr auto length_key = "original_max_position_embeddings";
  const int32_t length = config.count(
      length_key, source.original_length.value_or(scaling.count(length_key, info.max_positions)));
  const auto factor = [&] { return scaling.positive("factor", 1.0 * info.max_positions / length); };
  const RopeScaling type = scaling_of(scaling, source.types);
  warn_of_unread_keys(scaling, type, info);
  switch (type) {
    case RopeScaling::none: break;
    case RopeScaling::linear:
      for (float& frequency : rope.frequencies) frequency /= static_cast<float>(scaling.positive("factor"));
      break;
    case RopeScaling::llama3: scale_as_llama3(rope.frequencies, scaling, static_cast<float>(length)); break;
    case RopeScaling::yarn:
      if (!scaling.has("factor") && !scaling.is_null("factor")) scaling.refuse("factor", "but YaRN needs it");
      scale_as_yarn(rope, scaling, base, length, factor());
      // Qwen tells users to add YaRN to a config without raising max_position_embeddings, so raise it here.
      info.max_positions = static_cast<int32_t>(
          std::clamp<double>(std::round(factor() * length), info.max_positions, Config::largest_count));
      break;
    case RopeScaling::longrope:
      scale_as_longrope(rope, scaling, length, factor());
      info.short_context = length;
      break;
  }
  return rope;
}

}  // namespace

Rope read_rope(const Config& config, int32_t head_size, ModelInfo& info, RopeSource source) {
  source.parameters = config.object("rope_scaling");
  if (!source.parameters) source.parameters = config.object("rope_parameters");
  source.base = config.positive(source.base_key, source.base);
  return read_rope_from(config, source, head_size, info);
}

RopeByLayerType read_rope_by_layer_type(const Config& config, int32_t head_size, ModelInfo& info,
                                        RopeSource full, RopeSource sliding) {
  full.parameters = config.object("rope_scaling");
  if (const std::optional<Config> by_layer_type = config.object("rope_parameters")) {
    if (full.parameters) config.refuse("rope_scaling", "but must not be beside rope_parameters");
    full.parameters = by_layer_type->object("full_attention");
    sliding.parameters = by_layer_type->object("sliding_attention");
    if (!full.parameters && !sliding.parameters)
      config.refuse("rope_parameters", "but must hold full_attention or sliding_attention");
  }
  full.base = config.positive(full.base_key, full.base);
  sliding.base = config.positive(sliding.base_key, sliding.base);
  return {read_rope_from(config, full, head_size, info), read_rope_from(config, sliding, head_size, info)};
}

}  // namespace infer_dist::models
