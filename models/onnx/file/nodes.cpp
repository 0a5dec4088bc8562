#include "models/onnx/file/nodes.h"

#include <later_fields.pb.h>

#include <tuple>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::models {
namespace {

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

template <typename Imports>
int64_t default_opset(const Imports& imports, int64_t otherwise) {
  for (const onnx::OperatorSetIdProto& opset : imports) {
    if (is_default_domain(opset.domain())) return opset.version();
  }
  return otherwise;
}

template <typename Message>
Message parse_again(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) throw InputError("one of its functions is damaged");
  return message;
}

class FunctionInliner {
 public:
  FunctionInliner(const onnx::ModelProto& model, OnnxTensorReader& tensors) : tensors_(tensors) {
    for (const onnx::FunctionProto& function : model.functions()) {
      const auto later = parse_again<infer_dist_onnx::LaterFunctionFields>(function.SerializeAsString());
      Function& entry = functions_[{function.domain(), function.name(), later.overload()}];
      entry.definition = &function;
      for (const std::string& bytes : later.attribute_defaults()) {
        const auto attribute = parse_again<onnx::AttributeProto>(bytes);
        OnnxAttribute& value = entry.defaults[attribute.name()] = read_attribute(attribute);
        // A tensor shares the bytes of its message, and this message is about to go.
        if (value.tensor)
          value.tensor =
              HostTensor::copy_of(value.tensor->dtype, value.tensor->shape, value.tensor->data.get());
      }
    }
    const Scope top{.opset = default_opset(model.opset_import(), 0)};
    for (const onnx::NodeProto& node : model.graph().node()) add(node, top);
  }

  std::vector<OnnxNode> nodes() && { return std::move(nodes_); }

 private:
  struct Function {
    const onnx::FunctionProto* definition = nullptr;
    OnnxAttributes defaults;
  };

  // The graph itself, or one call of a function.
  struct Scope {
    int64_t opset = 0;
    int32_t depth = 0;
    std::string prefix;                            // makes the names of its own values unique
    std::map<std::string, std::string> arguments;  // the caller's names for its inputs and outputs
    OnnxAttributes attributes;

    std::string resolve(const std::string& name) const {
      const auto found = arguments.find(name);
      return name.empty() ? name : found != arguments.end() ? found->second : prefix + name;
    }
  };

  void add(const onnx::NodeProto& proto, const Scope& scope) {
    // Functions that call each other twice could otherwise grow without bound.
    constexpr int64_t most_nodes = 1'000'000;
    if (++visited_ > most_nodes) throw InputError("it has more than {} nodes", most_nodes);
    OnnxNode node{
        .type = is_default_domain(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
        .opset = scope.opset};
    for (const std::string& name : proto.input()) node.inputs.push_back(scope.resolve(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(scope.resolve(name));
    node.name = proto.name().empty() && !node.outputs.empty() ? node.outputs[0] : scope.prefix + proto.name();
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        node.attributes[attribute.name()] = read_attribute(attribute);
      } else if (const auto given = scope.attributes.find(attribute.ref_attr_name());
                 given != scope.attributes.end()) {
        node.attributes[attribute.name()] = given->second;
      }
    }
    if (const Function* function = called_function(proto))
      return inline_call(std::move(node), *function, scope);
    nodes_.push_back(std::move(node));
  }

  const Function* called_function(const onnx::NodeProto& node) const {
    if (functions_.empty()) return nullptr;
    const auto later = parse_again<infer_dist_onnx::LaterNodeFields>(node.SerializeAsString());
    const auto found = functions_.find({node.domain(), node.op_type(), later.overload()});
    return found != functions_.end() ? &found->second : nullptr;
  }

  void inline_call(OnnxNode call, const Function& function, const Scope& outer) {
    const onnx::FunctionProto& definition = *function.definition;
    constexpr int32_t deepest = 100;
    if (outer.depth == deepest) throw InputError("function {} calls itself", quote(call.type));
    if (std::ssize(call.inputs) > definition.input_size() ||
        std::ssize(call.outputs) > definition.output_size())
      throw InputError("node {} has more inputs or outputs than function {}", quote(call.name),
                       quote(call.type));
    Scope scope{default_opset(definition.opset_import(), outer.opset),
                outer.depth + 1,
                fmt::format("{}#{}/", definition.name(), visited_),
                {},
                std::move(call.attributes)};
    scope.attributes.insert(function.defaults.begin(), function.defaults.end());
    call.inputs.resize(definition.input_size());
    for (int at = 0; at < definition.input_size(); ++at)
      scope.arguments[definition.input(at)] = call.inputs[at];
    for (const onnx::NodeProto& node : definition.node()) add(node, scope);
    // An output may be one of the inputs, or be listed twice.
    for (int at = 0; at < std::ssize(call.outputs); ++at) {
      if (!call.outputs[at].empty())
        nodes_.push_back(
            {call.name, "Identity", scope.opset, {scope.resolve(definition.output(at))}, {call.outputs[at]}});
    }
  }

  OnnxAttribute read_attribute(const onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    switch (proto.type()) {
      case Proto::INT: return {.integers = Extents{proto.i()}};
      case Proto::INTS: return {.integers = Extents(proto.ints().begin(), proto.ints().end())};
      case Proto::FLOAT: return {.floats = std::vector{proto.f()}};
      case Proto::FLOATS: return {.floats = std::vector(proto.floats().begin(), proto.floats().end())};
      case Proto::STRING: return {.text = proto.s()};
      case Proto::TENSOR: return {.tensor = tensors_.read(proto.t())};
      default: return {};  // a subgraph, for example, which no op that we support has
    }
  }

  OnnxTensorReader& tensors_;
  std::map<std::tuple<std::string, std::string, std::string>, Function>
      functions_;  // by domain, name and overload
  std::vector<OnnxNode> nodes_;
  int64_t visited_ = 0;
};

}  // namespace

std::vector<OnnxNode> read_onnx_nodes(const onnx::ModelProto& model, OnnxTensorReader& tensors) {
  return FunctionInliner(model, tensors).nodes();
}

}  // namespace infer_dist::models
