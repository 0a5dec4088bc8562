#include <climits>
#include <set>

#include "core/base/error.h"
#include "core/base/format.h"
#include "models/onnx/file/nodes.h"
#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

OnnxPort read_port(const onnx::ValueInfoProto& info) try {
  if (!info.type().has_tensor_type())
    throw InputError("it is not a tensor; sequences, maps and optionals are not supported");
  const onnx::TypeProto::Tensor& type = info.type().tensor_type();
  OnnxPort port{info.name(), onnx_dtype(type.elem_type())};
  if (!type.has_shape()) return port;
  std::vector<OnnxDim>& shape = port.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dim : type.shape().dim())
    shape.push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
  return port;
} catch (const InputError& error) {
  throw InputError("{}: {}", quote(info.name()), error.what());
}

}  // namespace

OnnxModel parse_onnx(std::string_view bytes, const std::optional<std::filesystem::path>& folder) {
  if (bytes.starts_with("version https://git-lfs"))
    throw InputError("it is a Git LFS pointer; `git lfs pull` fetches the model");
  const auto proto = std::make_shared<onnx::ModelProto>();
  if (bytes.size() > INT_MAX || !proto->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !proto->has_graph() || proto->opset_import().empty())
    throw InputError("it is damaged, cut short, or not an ONNX model");
  const onnx::GraphProto& graph = proto->graph();

  OnnxTensorReader tensors(proto, folder);
  OnnxModel model{.nodes = read_onnx_nodes(*proto, tensors)};
  require_supported_ops(model.nodes);
  if (graph.sparse_initializer_size() > 0) throw InputError("sparse initializers are not supported");
  for (const onnx::ValueInfoProto& input : graph.input()) model.inputs.push_back(read_port(input));
  for (const onnx::ValueInfoProto& output : graph.output()) model.outputs.push_back(read_port(output));

  std::set<std::string_view> needed;
  for (const OnnxNode& node : model.nodes) needed.insert(node.inputs.begin(), node.inputs.end());
  for (const auto* ports : {&model.inputs, &model.outputs}) {
    for (const OnnxPort& port : *ports) needed.insert(port.name);
  }
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (needed.contains(tensor.name()) &&
        !model.initializers.emplace(tensor.name(), tensors.read(tensor)).second)
      throw InputError("it has two initializers named {}", quote(tensor.name()));
  }
  sort_onnx_nodes(model);
  return model;
}

}  // namespace infer_dist::models
