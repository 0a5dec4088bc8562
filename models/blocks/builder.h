#pragma once

#include <map>

#include "core/ops/rope.h"
#include "core/ops/step_inputs.h"
#include "models/blocks/rope.h"
#include "models/decoder.h"

namespace infer_dist::models {

// A layer's KV cache (its LayerState), as values of the graph.
struct LayerCache {
  int32_t window = 0;
  ValueId page_table = no_value;
  ValueId rows = no_value;  // the cache row of each of the step's tokens, from op::MapPages
  // One value for each of LayerState::tensors. The block that appends to the cache replaces them with
  // AppendKv's outputs, so that attention is ordered after the write.
  std::vector<ValueId> tensors;
};

// Runs a model's blocks in order, and gives them what they share: the graph, the step's inputs, each layer's
// cache, and the names and types of the checkpoint's tensors.
class DecoderBuilder {
 public:
  DecoderBuilder(const ModelSpec& spec, const DecoderSettings& settings, const WeightSource* stored);

  DecoderGraph build() &&;

  const ModelSpec& spec() const { return spec_; }
  const DecoderSettings& settings() const { return settings_; }
  Graph& graph() { return graph_; }
  int64_t width_of(ValueId x) const { return graph_.type(x).columns(); }

  // Prefixes a node's name with the current scope, as in "layer.3.attention". Node names appear in errors and
  // in --dump-graph.
  std::string scoped(const std::string& name) const { return scope_ + "." + name; }
  // Adds a node with one output, under a scoped name.
  template <OpDefinition Kind>
  ValueId apply(const std::string& name, const Kind& op, const InputsOf<Kind, ValueId>& in) {
    return graph_.apply(scoped(name), op, in);
  }

  const StepInputs<ValueId>& step() const { return step_; }
  ValueId long_context() const { return long_context_; }
  ValueId positions() const { return positions_; }
  ValueId kv_lengths() const { return kv_lengths_; }
  // The cache that the current layer reads, and whether the layer also appends to it.
  LayerCache& cache();
  bool owns_cache() const { return !spec_.layers[layer_].state.source_layer; }
  // The operands of op::Rope, which all layers with equal RoPE settings share. They are absent until
  // Rope::apply sets them for the first such layer.
  op::Rope::Inputs<ValueId>& operands_of(const Rope& rope) { return rope_operands_[rope]; }

  const Naming& naming() const { return naming_; }
  // A module's or tensor's name in the checkpoint.
  std::string stored_name(const std::string& name) const { return naming_.prefix + name; }

  // The next four methods take full names, as `stored_name` returns them.
  bool is_stored(const std::string& tensor) const;
  // Describes a GEMM's [N, K] weight. Its dtype and quantisation scheme follow from the stored tensor of the
  // first piece.
  WeightSpec gemm_weight(int64_t rows, int64_t columns, std::vector<WeightPiece> pieces) const;
  // A norm's weight or bias, in the activations' type.
  ValueId add_vector(const std::string& tensor, int64_t length);
  // An embedding table. Asking again gives the same value, which is how a tied LM head shares it.
  ValueId table(const std::string& module, int64_t rows, int64_t width, std::optional<Axis> row_axis);

 private:
  void add_caches();
  DType unquantized_dtype(const std::string& tensor) const;

  const ModelSpec& spec_;
  const DecoderSettings& settings_;
  const WeightSource* stored_;
  const Naming& naming_;

  Graph graph_;
  std::string scope_;
  size_t layer_ = 0;
  StepInputs<ValueId> step_{};
  ValueId long_context_ = no_value;
  ValueId positions_ = no_value;
  ValueId kv_lengths_ = no_value;
  std::vector<LayerCache> caches_;  // by layer
  std::map<Rope, op::Rope::Inputs<ValueId>> rope_operands_;
  std::map<std::string, ValueId> tables_;
};

// A piece that covers all of the stored matrix `tensor`, which must have this shape.
WeightPiece whole_tensor(const std::string& tensor, int64_t rows, int64_t columns);

}  // namespace infer_dist::models
