#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/ir/evaluator.h"
#include "core/passes/shard.h"
#include "models/onnx/model.h"

namespace infer_dist::models {

// What a model is specialised for.
struct OnnxRequest {
  std::map<std::string, TensorType> types;   // of the inputs that are given
  std::map<std::string, HostTensor> values;  // of those among them that decide shapes
  // If set, 16-bit floats of any other type are computed in float32.
  std::optional<DType> dtype;
  TensorParallel ranks;  // for the model's own collectives
};

// A tensor of indices that is known only at run time. Its one element that is farthest out of range, or else
// any, is an output of the graph.
struct IndexCheck {
  std::string node;
  int64_t length = 0;
  bool counts_from_end = true;    // whether negative indices are valid
  const char* message = nullptr;  // replaces the usual one

  // Throws an InputError unless that element is in range.
  void require_valid(int64_t farthest) const;
};

struct ImportedGraph {
  Graph graph;  // its outputs are the model's, followed by one for each check
  std::vector<IndexCheck> checks;
};

// Thrown by `import_onnx` if shapes depend on the values of these small inputs, which are not among the
// request's.
class NeedsInputValues : public Error {
 public:
  explicit NeedsInputValues(std::set<std::string> inputs)
      : Error("shapes depend on inputs"), names(std::move(inputs)) {}
  std::set<std::string> names;
};

// Lowers the model to the ops of core/ops/tensor. All shapes become constants. Whatever does not fit is an
// InputError that names the input or the node.
ImportedGraph import_onnx(const OnnxModel& model, const OnnxRequest& request, const Evaluator& evaluate);

// Whether the model has collectives of its own, which means that it is sharded already.
bool has_collectives(const OnnxModel& model);
// The inputs that the model updates in place: the caches of AttentionKVCache.
std::set<std::string> state_inputs(const OnnxModel& model);

}  // namespace infer_dist::models
