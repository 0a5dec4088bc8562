#pragma once

#include <map>

#include "models/blocks/rope.h"
#include "models/decoder.h"

namespace infer_dist {

// A layer's declared state, as values of the graph.
struct LayerCache {
  int32_t window = 0;
  ValueId page_table = no_id;
  ValueId rows = no_id;          // where this step's tokens put their entries
  std::vector<ValueId> tensors;  // in the order of the declaration; the block that appends updates them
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
  int64_t width_of(ValueId x) const { return graph_.value(x).type.columns; }

  // "layer.3.`name`" while layer 3 is built. Node names appear in errors and in --dump-graph.
  std::string scoped(const std::string& name) const { return scope_ + "." + name; }
  // Adds a node with one output, under a scoped name.
  ValueId apply(const std::string& name, Op op, std::vector<ValueId> inputs);

  ValueId positions() const { return positions_; }
  ValueId kv_lengths() const { return kv_lengths_; }
  // The cache that the current layer reads, and whether the layer also appends to it.
  LayerCache& cache();
  bool owns_cache() const { return !spec_.layers[layer_].state.source_layer; }
  // Layers with equal RoPE share its constants. The entry is `no_id` until the first of them sets it.
  ValueId& angles_of(const Rope& rope) { return angles_.try_emplace(rope, no_id).first->second; }

  const Naming& naming() const { return naming_; }
  // A module's or tensor's name in the checkpoint.
  std::string stored_name(const std::string& name) const { return naming_.prefix + name; }

  // The next four take names as they are in the checkpoint.
  bool is_stored(const std::string& tensor) const;
  // The type in which a GEMM's weight is loaded.
  DType matrix_dtype(const std::string& tensor) const;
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
  ValueId positions_ = no_id;
  ValueId kv_lengths_ = no_id;
  std::vector<LayerCache> caches_;  // by layer
  std::map<Rope, ValueId> angles_;
  std::map<std::string, ValueId> tables_;
};

// The weight that is all of `tensor`, a matrix of this shape.
WeightSpec whole_matrix(const std::string& tensor, DType dtype, int64_t rows, int64_t columns);

}  // namespace infer_dist
