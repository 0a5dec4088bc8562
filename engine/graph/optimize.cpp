#include "engine/graph/optimize.h"

#include "core/passes/partition.h"
#include "core/passes/tensor/autocast.h"
#include "core/passes/tensor/fuse_epilogues.h"
#include "core/passes/tensor/fuse_pointwise.h"
#include "core/passes/tensor/matmul_pairs.h"
#include "core/passes/tensor/pad_channels.h"
#include "core/passes/tensor/recognize.h"
#include "core/passes/tensor/simplify.h"

namespace infer_dist::engine {

int64_t optimize_graph(Graph& graph, const GraphSettings& settings, const Evaluator& evaluate) {
  merge_duplicates(graph, evaluate);
  recognize_norms(graph, evaluate);
  recognize_attention(graph, evaluate);
  merge_duplicates(graph, evaluate);  // such as the masks that each layer has just made

  int64_t cut_weights = 0;
  if (settings.shards.size > 1) {
    mark_matmul_pairs(graph, settings.shards.size);
    cut_weights = count_marked_weights(graph);
    graph = partition(graph, settings.shards);
    cut_weights -= count_marked_weights(graph);
  }

  sink_transposes(graph, evaluate);
  fuse_epilogues(graph, evaluate);
  fuse_pointwise(graph, evaluate);
  recognize_activations(graph, evaluate);
  fuse_matmuls(graph, evaluate);
  if (settings.dtype && settings.dtype != DType::float32) {
    autocast(graph, evaluate, *settings.dtype);
    merge_duplicates(graph, evaluate);
    fuse_pointwise(graph, evaluate);
  }
  if (settings.has_tensor_cores) pad_image_channels(graph, evaluate);
  return cut_weights;
}

}  // namespace infer_dist::engine
