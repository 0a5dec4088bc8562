#include "models/blocks/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/error.h"
#include "core/base/format.h"

// Computed in float32 as transformers does: at long positions, its rounding is part of the model.

namespace infer_dist {
namespace {

// Long waves are slowed by `factor`, short ones are kept, and those between are blended.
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

// Likewise, with the blend linear in the pair's index.
void scale_as_yarn(RotarySpec& rotary, const Config& scaling, double base, double length, double factor) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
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
  for (size_t pair = 0; pair < rotary.frequencies.size(); ++pair) {
    const float slowed = std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / span, 0.F, 1.F);
    float& frequency = rotary.frequencies[pair];
    frequency = slowed * (frequency / static_cast<float>(factor)) + (1 - slowed) * frequency;
  }

  const auto gain = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double usual = scaling.has("mscale") && scaling.has("mscale_all_dim")
                           ? gain(scaling.positive("mscale")) / gain(scaling.positive("mscale_all_dim"))
                           : gain(1);
  rotary.magnitude = static_cast<float>(scaling.positive("attention_factor", usual));
}

// Each pair has a divisor for short sequences, and another for long ones.
void scale_as_longrope(RotarySpec& rotary, const Config& scaling, double length, double factor) {
  const auto divide = [&](std::vector<float>& frequencies, const char* key) {
    std::ranges::transform(frequencies, scaling.positives(key, frequencies.size()), frequencies.begin(),
                           std::divides<>());
  };
  rotary.long_frequencies = rotary.frequencies;
  divide(rotary.frequencies, "short_factor");
  divide(rotary.long_frequencies, "long_factor");
  const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(length));
  rotary.magnitude = static_cast<float>(scaling.positive("attention_factor", usual));
}

// How many elements of a head turn.
int32_t rotary_width(const Config& config, const RotarySource& source, int32_t head_size) {
  constexpr auto key = "partial_rotary_factor";
  const Config& place = source.parameters && source.parameters->has(key) ? *source.parameters : config;
  const double share = place.positive(key, 1);
  if (share == 1) {
    if (head_size % 2 != 0) config.refuse("head_dim", "but rotary embedding needs an even head size");
    return head_size;
  }
  if (!source.may_be_partial) place.refuse(key, "but only 1 is supported in this family");
  const int32_t width = share < 1 ? static_cast<int32_t>(head_size * share) : 0;
  if (width == 0 || width % 2 != 0) place.refuse(key, "but must leave an even part of a head");
  return width;
}

RotaryScaling scaling_of(const Config& parameters, const RotaryTypes& types) {
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (parameters.has(layer_type)) parameters.refuse(layer_type, "but all layers of this family turn alike");
  }
  const std::string key = parameters.either("rope_type", "type");
  const auto type = types.find(parameters.text(key, "default"));
  if (type != types.end()) return type->second;
  std::string known;
  for (const auto& [name, scaling] : types) known.append(known.empty() ? "" : ", ").append(name);
  parameters.refuse(key, "which is not supported; these are: " + known);
}

bool reads_key(RotaryScaling scaling, std::string_view key) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::count(keys, key) > 0;
  };
  if (is_one_of(
          {"rope_type", "type", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings"}))
    return true;
  switch (scaling) {
    case RotaryScaling::none: return false;
    case RotaryScaling::linear: return key == "factor";
    case RotaryScaling::llama3: return is_one_of({"factor", "low_freq_factor", "high_freq_factor"});
    case RotaryScaling::yarn:
      return is_one_of(
          {"factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate"});
    case RotaryScaling::longrope:
      return is_one_of({"factor", "attention_factor", "short_factor", "long_factor"});
  }
  return false;
}

// Other engines follow some keys that transformers does not, such as attn_factor, so the user hears of them.
void name_unread_keys(const Config& parameters, RotaryScaling scaling, DecoderSpec& spec) {
  for (const std::string& key : parameters.keys()) {
    if (!parameters.has(key) || reads_key(scaling, key)) continue;
    spec.warnings.push_back(fmt::format(
        "{} in config.json is not a setting of its rotary type, and has no effect, as in transformers",
        quote(parameters.full_name(key))));
  }
}

}  // namespace

RotarySpec read_rotary(const Config& config, const RotarySource& source, DecoderSpec& spec) {
  const double base =
      source.parameters ? source.parameters->positive("rope_theta", source.base) : source.base;
  const int32_t width = rotary_width(config, source, spec.head_size);
  RotarySpec rotary;
  for (int32_t element = 0; element < width; element += 2) {
    rotary.frequencies.push_back(
        1 / std::pow(static_cast<float>(base), static_cast<float>(element) / static_cast<float>(width)));
  }
  if (!source.parameters) return rotary;

  const Config& scaling = *source.parameters;
  constexpr auto length_key = "original_max_position_embeddings";
  const int32_t length = config.count(
      length_key, source.original_length.value_or(scaling.count(length_key, spec.max_positions)));
  const auto factor = [&] { return scaling.positive("factor", 1.0 * spec.max_positions / length); };
  const RotaryScaling type = scaling_of(scaling, source.types);
  name_unread_keys(scaling, type, spec);
  switch (type) {
    case RotaryScaling::none: break;
    case RotaryScaling::linear:
      for (float& frequency : rotary.frequencies) frequency /= static_cast<float>(scaling.positive("factor"));
      break;
    case RotaryScaling::llama3:
      scale_as_llama3(rotary.frequencies, scaling, static_cast<float>(length));
      break;
    case RotaryScaling::yarn:
      if (!scaling.has("factor") && !scaling.is_null("factor")) scaling.refuse("factor", "but YaRN needs it");
      scale_as_yarn(rotary, scaling, base, length, factor());
      // Qwen's instructions add the scaling to a config, and leave its max_position_embeddings.
      spec.max_positions = static_cast<int32_t>(
          std::clamp<double>(std::round(factor() * length), spec.max_positions, Config::largest_count));
      break;
    case RotaryScaling::longrope:
      scale_as_longrope(rotary, scaling, length, factor());
      spec.short_context = length;
      break;
  }
  return rotary;
}

void add_rotary(const Config& config, DecoderSpec& spec, RotarySource source) {
  source.parameters = config.object("rope_scaling");
  if (!source.parameters) source.parameters = config.object("rope_parameters");
  source.base = config.positive("rope_theta", source.base);
  const RotarySpec rotary = read_rotary(config, source, spec);
  for (LayerSpec& layer : spec.layers) layer.rotary = rotary;
}

}  // namespace infer_dist
