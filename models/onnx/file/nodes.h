#pragma once

#include <vector>

#include "models/onnx/file/tensors.h"
#include "models/onnx/model.h"

namespace infer_dist::models {

// The nodes of the model's graph, in the file's order, with each call of one of its functions replaced by
// that function's nodes.
std::vector<OnnxNode> read_onnx_nodes(const onnx::ModelProto& model, OnnxTensorReader& tensors);

}  // namespace infer_dist::models
