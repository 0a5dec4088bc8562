#include "models/decoder.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/ir/add_sampling.h"
#include "core/passes/shard.h"
#include "core/program/communicator.h"
#include "models/blocks/experts.h"
#include "models/cache_layout.h"

namespace infer_dist {
namespace {

const Naming& naming_of(const DecoderSpec& spec, const WeightSource* stored) {
  for (const Naming& naming : spec.namings) {
    if (stored != nullptr && stored->find(naming.prefix + spec.embedding + ".weight") != nullptr)
      return naming;
  }
  return spec.namings.at(0);
}

float rounded_to(DType dtype, float value) {
  float narrow = 0;  // has room for any float type
  convert_elements(&value, DType::float32, &narrow, dtype, 1);
  convert_elements(&narrow, dtype, &value, DType::float32, 1);
  return value;
}

class DecoderBuilder {
 public:
  DecoderBuilder(const DecoderSpec& spec, const DecoderSettings& settings, const WeightSource* stored)
      : spec_(spec),
        settings_(settings),
        stored_(stored),
        prefix_(naming_of(spec, stored).prefix),
        layers_(settings.layers.value_or(Range{0, std::ssize(spec.layers)})) {}

  Graph build() && {
    const ValueId slots = graph_.add_state("slots", slots_type());
    const std::vector<ValueId> step = graph_.add_node("step", op::BeginStep{}, {slots});
    positions_ = step[1];
    kv_lengths_ = step[2];
    add_cache_groups();

    const ValueId table = whole_matrix(prefix_ + spec_.embedding, spec_.vocabulary, Axis{});
    const MatrixType hidden{settings_.activations, {Extent::tokens}, spec_.hidden_size};
    ValueId x = layers_.begin == 0
                    ? embed(step[0], table)
                    : graph_.apply("receive", op::Receive{pipeline_group, settings_.stage - 1, hidden}, {});
    for (int64_t index = layers_.begin; index < layers_.end; ++index) x = layer(index, x);
    if (layers_.end < std::ssize(spec_.layers)) {
      graph_.set_result(graph_.apply("send", op::Send{pipeline_group, settings_.stage + 1}, {x}));
      return std::move(graph_);
    }

    add_sampling(graph_, head(x, table), spec_.vocabulary, positions_, slots);
    return std::move(graph_);
  }

 private:
  struct CacheGroup {
    int32_t plan = 0;   // which all groups with its window share
    size_t layers = 0;  // of this stage, so far
    ValueId page_table = no_id;
    ValueId cache_rows = no_id;
  };

  ValueId embed(ValueId ids, ValueId table) {
    ValueId x = graph_.apply("embedding", op::Embedding{settings_.activations}, {ids, table});
    if (spec_.embedding_scale != 1) {
      // Rounded, as transformers has it: in bfloat16 that moves it by up to 0.4%.
      x = graph_.apply("embedding.scale", op::Scale{rounded_to(settings_.activations, spec_.embedding_scale)},
                       {x});
    }
    if (!spec_.position_embedding.empty()) {
      const ValueId places = whole_matrix(prefix_ + spec_.position_embedding, spec_.max_positions, {});
      const ValueId learned =
          graph_.apply("positions", op::Embedding{settings_.activations}, {positions_, places});
      x = graph_.apply("embedding.add", op::Add{}, {x, learned});
    }
    return norm(spec_.embedding_norm, x);
  }

  ValueId head(ValueId x, ValueId table) {
    const std::string& name = naming_of(spec_, stored_).head;
    // transformers unties a stored head that differs from the embedding, and an equal one does no harm.
    const bool tied = spec_.tied_head && (stored_ == nullptr || stored_->find(name + ".weight") == nullptr);
    const ValueId weight = tied ? table : whole_matrix(name, spec_.vocabulary, Axis{});
    const ValueId logits =
        graph_.apply("head", op::Linear{.float32_output = true}, {norm(spec_.final_norm, x), weight});
    if (spec_.logit_soft_cap == 0) return logits;
    return graph_.apply("head.cap", op::SoftCap{spec_.logit_soft_cap}, {logits});
  }

  // A step brings pages for the groups of the whole model, but attention plans only for the stage's windows.
  void add_cache_groups() {
    const MatrixType table{
        DType::int32, {Extent::slots}, ceil_div(settings_.context_length, settings_.page_size)};
    std::set<int32_t> windows;
    for (int64_t index = layers_.begin; index < layers_.end; ++index)
      windows.insert(spec_.layers[index].window);
    const auto count = static_cast<int32_t>(cache_layout_.windows.size());
    for (int32_t index = 0; index < count; ++index) {
      const std::string name = "pages." + std::to_string(index);
      const std::vector<ValueId> mapped =
          graph_.add_node(name, op::MapPages{index, count, settings_.page_size},
                          {graph_.add_state(name, table), kv_lengths_});
      const auto plan = std::distance(windows.begin(), windows.find(cache_layout_.windows[index]));
      groups_.push_back({static_cast<int32_t>(plan), 0, mapped[0], mapped[1]});
    }
  }

  // K and V for the group's next layer. The first layers of all groups share theirs, and so on.
  std::array<ValueId, 2> next_caches(CacheGroup& group, const AttentionShape& shape) {
    if (group.layers == caches_.size()) {
      const std::string name = "cache." + std::to_string(caches_.size());
      caches_.push_back({graph_.add_state(name + ".k", cache_type(settings_.activations, shape)),
                         graph_.add_state(name + ".v", cache_type(settings_.activations, shape))});
    }
    return caches_[group.layers++];
  }

  ValueId layer(size_t index, ValueId x) {
    const LayerSpec& layer = spec_.layers[index];
    const std::string name = "layer." + std::to_string(index);
    ValueId attended =
        attention(name, layer, groups_[cache_layout_.groups[index]], norm(layer.attention_norm, x));
    if (index + 1 == spec_.layers.size()) {
      // From here on no row affects another, so only those that need logits go on.
      x = graph_.apply(name + ".residual_rows", op::SelectRows{}, {x});
      attended = graph_.apply(name + ".attended_rows", op::SelectRows{}, {attended});
    }
    const ValueId output = linear(layer.output, attended, spec_.hidden_size, {});
    x = graph_.apply(name + ".attention.add", op::Add{}, {x, norm(layer.attention_output_norm, output)});

    const ValueId normed = norm(layer.mlp_norm, x);
    const ValueId down = layer.has_experts ? mixture(name, index, normed) : mlp(name, layer, normed);
    return graph_.apply(name + ".mlp.add", op::Add{}, {x, norm(layer.mlp_output_norm, down)});
  }

  ValueId mlp(const std::string& name, const LayerSpec& layer, ValueId x) {
    const ValueId first = linear(layer.gate.value_or(layer.up), x, spec_.mlp_width, Axis{});
    ValueId inner = graph_.apply(name + ".activation", spec_.activation, {first});
    if (layer.gate) {
      inner = graph_.apply(name + ".gating", op::Multiply{},
                           {inner, linear(layer.up, x, spec_.mlp_width, Axis{})});
    }
    return linear(layer.down, inner, spec_.hidden_size, {});
  }

  ValueId mixture(const std::string& name, size_t index, ValueId x) {
    const MixtureSpec& sizes = spec_.mixture;
    const MixtureTensors tensors = find_mixture(spec_, index, prefix_, stored_);
    const ValueId router = whole_matrix(prefix_ + tensors.router, sizes.experts, {}, feature_alignment);
    const ValueId logits = graph_.apply(tensors.router, op::Linear{.float32_output = true}, {x, router});
    const std::vector<ValueId> chosen = graph_.add_node(
        name + ".route", op::Route{sizes.experts, sizes.chosen, sizes.among_chosen}, {logits});
    const Range all{0, sizes.experts};
    const std::vector<ValueId> groups = graph_.add_node(name + ".groups", op::GroupRoutes{all}, {chosen[0]});

    const auto stack = [&](const char* kind, const std::vector<WeightPiece>& pieces) {
      const WeightPiece& first = pieces.front();
      return graph_.add_weight(
          name + ".experts." + kind,
          {matrix_dtype(first.tensor), sizes.experts * first.rows.size(), first.columns.size(), pieces});
    };
    const ValueId inner =
        graph_.apply(name + ".experts.inner", op::ExpertLinear{sizes.experts, sizes.width, spec_.activation},
                     {x, groups[0], groups[1], stack("gate", tensors.gate), stack("up", tensors.up)});
    const ValueId parts =
        graph_.apply(name + ".experts.parts", op::ExpertLinear{sizes.experts, spec_.hidden_size},
                     {inner, groups[0], groups[1], stack("down", tensors.down)});
    return graph_.apply(name + ".experts", op::SumExperts{all}, {parts, chosen[0], chosen[1]});
  }

  ValueId attention(const std::string& name, const LayerSpec& layer, CacheGroup& group, ValueId x) {
    const auto heads = [&](const Projection& projection, Axis::Kind kind) {
      const int64_t count = kind == Axis::Kind::query_heads ? spec_.query_heads : spec_.kv_heads;
      return linear(projection, x, count * spec_.head_size,
                    Axis{kind, spec_.query_heads, spec_.kv_heads, spec_.head_size});
    };
    ValueId q = heads(layer.query, Axis::Kind::query_heads);
    ValueId k = heads(layer.key, Axis::Kind::kv_heads);
    const ValueId v = heads(layer.value, Axis::Kind::kv_heads);
    q = rotate(name + ".rotary_q", layer.rotary, grouped_norm(layer.query_norm, q, spec_.head_size));
    k = rotate(name + ".rotary_k", layer.rotary, grouped_norm(layer.key_norm, k, spec_.head_size));
    // Where whole heads turn, their magnitude is a factor on the scores.
    const float magnitude = needs_table(layer.rotary) ? 1 : layer.rotary.magnitude;

    const AttentionShape shape{.query_heads = spec_.query_heads,
                               .kv_heads = spec_.kv_heads,
                               .head_size = spec_.head_size,
                               .group = spec_.query_heads / spec_.kv_heads,
                               .page_size = settings_.page_size,
                               .window = layer.window,
                               .float8_cache = settings_.float8_cache};
    const auto [keys, values] = next_caches(group, shape);
    const std::vector<ValueId> caches =
        graph_.add_node(name + ".append", op::AppendKv{spec_.head_size, settings_.page_size},
                        {k, v, group.cache_rows, keys, values});
    std::vector<ValueId> inputs = {q, caches[0], caches[1], group.page_table, kv_lengths_};
    if (!spec_.alibi_slopes.empty())
      inputs.push_back(graph_.add_constant(name + ".slopes", spec_.alibi_slopes));
    const float scale = layer.attention_scale * magnitude * magnitude;
    return graph_.apply(name + ".attention",
                        op::Attention{shape, scale, group.plan, spec_.attention_soft_cap}, std::move(inputs));
  }

  bool needs_table(const RotarySpec& rotary) const {
    return !rotary.long_frequencies.empty() || 2 * std::ssize(rotary.frequencies) < spec_.head_size;
  }

  ValueId rotate(const std::string& name, const RotarySpec& rotary, ValueId x) {
    if (rotary.frequencies.empty()) return x;
    const auto [entry, added] = angles_.try_emplace(rotary);
    ValueId& angles = entry->second;
    if (added) angles = graph_.add_constant(name + ".frequencies", rotary.frequencies);
    if (!needs_table(rotary)) return graph_.apply(name, op::Rotary{spec_.head_size}, {x, positions_, angles});
    if (added) {
      std::vector<ValueId> inputs = {positions_, angles};
      if (!rotary.long_frequencies.empty())
        inputs.push_back(graph_.add_constant(name + ".long_frequencies", rotary.long_frequencies));
      angles = graph_.apply(name + ".table", op::RotaryTable{rotary.magnitude}, std::move(inputs));
    }
    return graph_.apply(name, op::RotateByTable{spec_.head_size}, {x, angles});
  }

  ValueId norm(const std::string& name, ValueId x) {
    if (name.empty()) return x;
    if (spec_.norm_weight_offset != 0) return grouped_norm(name, x, spec_.hidden_size);
    std::vector<ValueId> inputs = {x, vector(name + ".weight", spec_.hidden_size)};
    if (spec_.norm.centred) inputs.push_back(vector(name + ".bias", spec_.hidden_size));
    return graph_.apply(name, spec_.norm, std::move(inputs));
  }

  ValueId grouped_norm(const std::string& name, ValueId x, int64_t width) {
    if (name.empty()) return x;
    return graph_.apply(name, op::GroupedNorm{spec_.norm.epsilon, spec_.norm_weight_offset},
                        {x, vector(name + ".weight", width)});
  }

  ValueId linear(const Projection& projection, ValueId x, int64_t outputs, std::optional<Axis> axis) {
    const std::string name = prefix_ + projection.name;
    const int64_t width = graph_.value(x).type.columns;
    const int64_t stored = std::max(projection.stored_outputs, outputs);
    WeightSpec weight{matrix_dtype(name + ".weight"), outputs, width};
    WeightSpec bias{settings_.activations, 1, outputs};
    const int64_t run = projection.head_stride > 0 ? spec_.head_size : outputs;
    for (int64_t output = 0; output < outputs; output += run) {
      const int64_t first = projection.first_output + output / run * projection.head_stride;
      const Range own{first, first + run};
      weight.pieces.push_back(
          projection.transposed
              ? WeightPiece{name + ".weight", {width, stored}, {0, width}, own, true, output}
              : WeightPiece{name + ".weight", {stored, width}, own, {0, width}, false, output});
      bias.pieces.push_back({name + ".bias", {stored}, {0, 1}, own, false, 0, output});
    }
    std::vector<ValueId> inputs = {x, graph_.add_weight(name, std::move(weight), axis)};
    if (projection.bias) inputs.push_back(graph_.add_weight(name + ".bias", std::move(bias)));
    return graph_.apply(projection.name, op::Linear{}, std::move(inputs));
  }

  // Rows of zeros make the count a multiple of `alignment`.
  ValueId whole_matrix(const std::string& name, int64_t rows, std::optional<Axis> axis,
                       int64_t alignment = 1) {
    const int64_t width = spec_.hidden_size;
    const bool is_product = name != prefix_ + spec_.embedding && name != prefix_ + spec_.position_embedding;
    const WeightPiece piece{name + ".weight", {rows, width}, {0, rows}, {0, width}};
    return graph_.add_weight(
        name, {matrix_dtype(piece.tensor, is_product), round_up(rows, alignment), width, {piece}}, axis);
  }

  ValueId vector(const std::string& name, int64_t length) {
    const WeightPiece piece{prefix_ + name, {length}, {0, 1}, {0, length}};
    return graph_.add_weight(piece.tensor, {settings_.activations, 1, length, {piece}});
  }

  DType matrix_dtype(const std::string& tensor, bool is_product = true) const {
    const TensorInfo* info = stored_ != nullptr ? stored_->find(tensor) : nullptr;
    if (is_product && info != nullptr && info->dtype == DType::float8_e4m3) return info->dtype;
    if (settings_.matrices) return *settings_.matrices;
    const DType dtype = info != nullptr ? info->dtype : spec_.dtype.value_or(DType::float32);
    return is_float(dtype) ? dtype : DType::float32;  // the loader refuses such a tensor by name
  }

  const DecoderSpec& spec_;
  const DecoderSettings& settings_;
  const WeightSource* stored_;
  std::string prefix_;
  Range layers_;
  Graph graph_;
  ValueId positions_ = no_id;
  ValueId kv_lengths_ = no_id;
  CacheLayout cache_layout_ = lay_out_cache(spec_);
  std::vector<CacheGroup> groups_;
  std::vector<std::array<ValueId, 2>> caches_;
  std::map<RotarySpec, ValueId> angles_;  // the frequencies, or else the table, that layers share
};

}  // namespace

Graph build_decoder(const DecoderSpec& spec, const DecoderSettings& settings, const WeightSource* stored) {
  return DecoderBuilder(spec, settings, stored).build();
}

std::vector<WeightSpec> weights_of(const Graph& graph) {
  const auto users = graph.users();
  std::vector<WeightSpec> weights;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    if (graph.value(id).storage == Storage::weight && !users[id].empty())
      weights.push_back(graph.value(id).weight);
  }
  return weights;
}

std::vector<TensorInfo> tensors_of(const Graph& graph) {
  std::map<std::string, TensorInfo> by_name;
  for (const WeightSpec& weight : weights_of(graph)) {
    for (const WeightPiece& piece : weight.pieces)
      by_name[piece.tensor] = {piece.tensor, weight.dtype, piece.shape};
  }
  std::vector<TensorInfo> tensors;
  tensors.reserve(by_name.size());
  for (auto& [name, tensor] : by_name) tensors.push_back(std::move(tensor));
  return tensors;
}

std::vector<WeightPiece> layer_matrices_of(const Graph& graph) {
  std::vector<WeightPiece> pieces;
  for (const NodeId id : graph.live_nodes()) {
    const Node& node = graph.node(id);
    const auto* linear = std::get_if<op::Linear>(&node.op);
    std::span<const ValueId> matrices;
    if (linear != nullptr && !linear->float32_output) matrices = std::span(node.inputs).subspan(1, 1);
    if (std::holds_alternative<op::ExpertLinear>(node.op)) matrices = std::span(node.inputs).subspan(3);
    for (const ValueId matrix : matrices)
      std::ranges::copy(graph.value(matrix).weight.pieces, std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace infer_dist
