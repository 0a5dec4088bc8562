#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/host_tensor.h"

// An ONNX model as plain structs. Only file/ knows protobuf.

namespace infer_dist::models {

// At most one field is set. A single number is a list of one.
struct OnnxAttribute {
  std::optional<Extents> integers;
  std::optional<std::vector<float>> floats;
  std::optional<std::string> text;
  std::optional<HostTensor> tensor;
};
using OnnxAttributes = std::map<std::string, OnnxAttribute, std::less<>>;

struct OnnxNode {
  std::string name;
  std::string type;  // with its domain in front, unless that is the default one
  int64_t opset = 0;
  std::vector<std::string> inputs;  // an empty name is an operand that is left out
  std::vector<std::string> outputs;
  OnnxAttributes attributes;
};

struct OnnxDim {
  int64_t size = -1;  // negative: any
  std::string symbol;
};

// An input or output of the graph.
struct OnnxPort {
  std::string name;
  DType dtype = DType::float32;
  std::optional<std::vector<OnnxDim>> shape;

  std::optional<Extents> fixed_shape() const;
  std::string describe() const;  // "int64[batch, 128]"
};

struct OnnxModel {
  std::vector<OnnxNode> nodes;   // in topological order, with functions inlined
  std::vector<OnnxPort> inputs;  // one that has an initializer is optional
  std::vector<OnnxPort> outputs;
  std::map<std::string, HostTensor> initializers;

  int64_t weight_elements() const;
};

// These throw an InputError for a damaged model, and for one with ops or types that we lack. `folder` is
// where its external data lies.
OnnxModel parse_onnx(std::string_view bytes, const std::optional<std::filesystem::path>& folder);
OnnxModel read_onnx(const std::filesystem::path& path);

// Puts the nodes in topological order, and keeps their order where it is one. Throws an InputError for a
// cycle, and for a value that is defined twice or never.
void sort_onnx_nodes(OnnxModel& model);

// Translates a TensorProto.DataType. Throws an InputError for one that we lack.
DType onnx_dtype(int64_t number);

}  // namespace infer_dist::models
