#include <cmath>
#include <numbers>

#include "models/families.h"

// Computed in float32 as transformers does: at long positions, its rounding is part of the model.

namespace infer_dist {
namespace {

// Long waves are slowed by `factor`, short ones are kept, and those between are blended.
void scale_as_llama3(std::vector<float>& frequencies, const Config& scaling, int32_t max_positions) {
  const auto factor = static_cast<float>(scaling.positive("factor"));
  const auto low = static_cast<float>(scaling.positive("low_freq_factor"));
  const auto high = static_cast<float>(scaling.positive("high_freq_factor"));
  const auto length = static_cast<float>(scaling.count("original_max_position_embeddings", max_positions));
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

}  // namespace

std::vector<float> read_rotary_frequencies(const Config& config, int32_t head_size) {
  std::optional<Config> scaling = config.object("rope_scaling");
  if (!scaling) scaling = config.object("rope_parameters");
  const Config& settings = scaling ? *scaling : config;
  for (const Config* place : {&config, &settings}) {
    if (place->positive("partial_rotary_factor", 1) != 1)
      place->refuse("partial_rotary_factor", "but only 1 is supported");
  }
  if (head_size % 2 != 0) config.refuse("head_dim", "but rotary embedding needs an even head size");

  const auto base = static_cast<float>(settings.positive("rope_theta", config.positive("rope_theta", 10000)));
  std::vector<float> frequencies(head_size / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = 1 / std::pow(base, static_cast<float>(2 * i) / static_cast<float>(head_size));
  }
  if (!scaling) return frequencies;

  const std::string type_key = scaling->has("rope_type") ? "rope_type" : "type";
  const std::string type = scaling->text(type_key, "default");
  if (type == "linear") {
    for (float& frequency : frequencies) frequency /= static_cast<float>(scaling->positive("factor"));
  } else if (type == "llama3") {
    scale_as_llama3(frequencies, *scaling, config.count("max_position_embeddings", 2048));
  } else if (type != "default") {
    scaling->refuse(type_key, "which is not supported; these are: default, linear, llama3");
  }
  return frequencies;
}

}  // namespace infer_dist
