#include "models/blocks/experts.h"

#include <fmt/core.h>

#include "models/blocks/parts.h"

namespace infer_dist {

MixtureSpec read_mixture(const Config& config, MixtureSpec defaults) {
  const std::string count_key = config.either("num_experts", "num_local_experts");
  defaults.experts = config.count(count_key, defaults.experts, op::Route::most_experts);
  defaults.chosen = config.count("num_experts_per_tok", defaults.chosen, op::Route::most_chosen);
  if (defaults.chosen > defaults.experts)
    config.refuse("num_experts_per_tok", "but must not exceed " + count_key);
  return defaults;
}

MixtureTensors find_mixture(const DecoderSpec& spec, size_t layer, const std::string& prefix,
                            const WeightSource* stored) {
  const MixtureSpec& mixture = spec.mixture;
  const int64_t hidden = spec.hidden_size;
  const int64_t width = mixture.width;
  const std::string stack = prefix + module_of_layer(layer, "mlp.experts.");
  const bool stacked = stored != nullptr && stored->find(stack + "gate_up_proj") != nullptr;
  const std::string module = module_of_layer(layer, stacked ? "mlp" : mixture.module);

  MixtureTensors tensors{module + ".gate"};
  for (int64_t expert = 0; expert < mixture.experts; ++expert) {
    // In a stack, an expert has `parts` such matrices, and this is number `part`.
    const auto piece = [&](const std::string& own, const char* shared, int64_t rows, int64_t columns,
                           int64_t parts, int64_t part) {
      const int64_t first = stacked ? (expert * parts + part) * rows : 0;
      return WeightPiece{
          .tensor = stacked ? stack + shared
                            : fmt::format("{}{}.experts.{}.{}.weight", prefix, module, expert, own),
          .shape = stacked ? std::vector<int64_t>{mixture.experts, parts * rows, columns}
                           : std::vector{rows, columns},
          .rows = {first, first + rows},
          .columns = {0, columns},
          .to_row = expert * rows};
    };
    tensors.gate.push_back(piece(mixture.gate, "gate_up_proj", width, hidden, 2, 0));
    tensors.up.push_back(piece(mixture.up, "gate_up_proj", width, hidden, 2, 1));
    tensors.down.push_back(piece(mixture.down, "down_proj", hidden, width, 1, 0));
  }
  return tensors;
}

}  // namespace infer_dist
