#include "models/blocks/builder.h"

#include <algorithm>

#include "core/ops/step.h"
#include "core/passes/add_sampling.h"
#include "core/passes/logit_rows.h"
#include "models/cache_layout.h"

namespace infer_dist::models {
namespace {

// Picks the naming under which the checkpoint has its embedding. The LM head's name only breaks ties, since a
// tied head is not stored.
const Naming& find_naming(const ModelSpec& spec, const WeightSource* stored) {
  const auto has = [&](const std::string& module) {
    return stored != nullptr && stored->find(module + ".weight") != nullptr;
  };
  return *std::ranges::max_element(spec.namings, {}, [&](const Naming& naming) {
    return std::pair(has(naming.prefix + naming.embedding), has(naming.head));
  });
}

}  // namespace

DecoderBuilder::DecoderBuilder(const ModelSpec& spec, const DecoderSettings& settings,
                               const WeightSource* stored)
    : spec_(spec), settings_(settings), stored_(stored), naming_(find_naming(spec, stored)) {}

DecoderGraph DecoderBuilder::build() && {
  const ValueId slots = graph_.add_state("slots", slots_type());
  step_ = step_inputs(graph_);
  const auto begun =
      graph_.add("step", op::BeginStep{}, {slots, step_.counts, step_.sequences, step_.token_ids});
  positions_ = begun.positions;
  long_context_ = begun.long_context;
  kv_lengths_ = begun.kv_lengths;
  add_caches();

  scope_ = "embedding";
  ValueId x = spec_.embedding(*this, begun.token_ids);
  std::vector<ValueId> layer_inputs;
  for (layer_ = 0; layer_ < spec_.layers.size(); ++layer_) {
    scope_ = "layer." + std::to_string(layer_);
    layer_inputs.push_back(x);
    x = spec_.layers[layer_].forward(*this, x);
  }
  scope_ = "head";
  graph_.set_outputs({{"logits", spec_.head(*this, x)}});

  keep_logit_rows(graph_);
  add_sampling(graph_, graph_.find_output("logits"), spec_.vocabulary, positions_, slots);
  return {std::move(graph_), std::move(layer_inputs)};
}

// Every layer gets its own cache tensors here. Later, once it is known which layers a rank has,
// share_cache_tensors lets layers of different cache groups share them.
void DecoderBuilder::add_caches() {
  const CacheLayout layout = lay_out_cache(spec_);
  const auto group_count = static_cast<int32_t>(layout.windows.size());
  const TensorType page_table =
      matrix_type(DType::int32, symbol::slots, ceil_div(settings_.context_length, settings_.page_size));
  std::vector<LayerCache> groups;
  for (int32_t group = 0; group < group_count; ++group) {
    const std::string name = "pages." + std::to_string(group);
    const auto mapped = graph_.add(
        name, op::MapPages{group, group_count, settings_.page_size},
        {graph_.add_state(name, page_table), kv_lengths_, step_.counts, step_.sequences, step_.new_pages});
    groups.push_back({layout.windows[group], mapped.page_table, mapped.cache_rows});
  }

  const DType cache_dtype = settings_.kv_dtype.value_or(settings_.activations);
  for (size_t layer = 0; layer < spec_.layers.size(); ++layer) {
    LayerCache& own = caches_.emplace_back(groups[layout.groups[layer]]);
    for (const StateTensor& tensor : spec_.layers[layer].state.tensors) {
      const TensorType pages =
          matrix_type(tensor.dtype.value_or(cache_dtype), symbol::pages, settings_.page_size * tensor.width);
      own.tensors.push_back(graph_.add_state("cache." + std::to_string(layer) + "." + tensor.name, pages));
    }
  }
}

LayerCache& DecoderBuilder::cache() {
  return caches_.at(spec_.layers[layer_].state.source_layer.value_or(layer_));
}

bool DecoderBuilder::is_stored(const std::string& tensor) const {
  return stored_ != nullptr && stored_->find(tensor) != nullptr;
}

WeightSpec DecoderBuilder::gemm_weight(int64_t rows, int64_t columns, std::vector<WeightPiece> pieces) const {
  const std::string tensor = pieces.at(0).tensor;
  const std::optional<QuantScheme> scheme =
      is_stored(tensor) ? scheme_of_tensor(*stored_->find(tensor), spec_.quantization) : std::nullopt;
  return {scheme ? scheme->element : unquantized_dtype(tensor), rows, columns, std::move(pieces), scheme};
}

DType DecoderBuilder::unquantized_dtype(const std::string& tensor) const {
  if (settings_.matrices) return *settings_.matrices;
  const DType dtype = is_stored(tensor) ? stored_->find(tensor)->dtype : spec_.dtype.value_or(DType::float32);
  // If the tensor is not of a float type, the loader will refuse it by name.
  return is_float(dtype) ? dtype : DType::float32;
}

ValueId DecoderBuilder::add_vector(const std::string& tensor, int64_t length) {
  const WeightPiece piece{tensor, {length}, {0, 1}, {0, length}};
  return graph_.add_weight(tensor, {settings_.activations, 1, length, {piece}});
}

ValueId DecoderBuilder::table(const std::string& module, int64_t rows, int64_t width,
                              std::optional<Axis> row_axis) {
  const auto [entry, added] = tables_.try_emplace(module);
  if (added) {
    const std::string tensor = module + ".weight";
    entry->second = graph_.add_weight(
        module, {unquantized_dtype(tensor), rows, width, {whole_tensor(tensor, rows, width)}}, row_axis);
  }
  return entry->second;
}

WeightPiece whole_tensor(const std::string& tensor, int64_t rows, int64_t columns) {
  return {tensor, {rows, columns}, {0, rows}, {0, columns}};
}

}  // namespace infer_dist::models
