#include "models/onnx/model.h"

#include <algorithm>
#include <array>
#include <queue>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"

namespace infer_dist::models {
namespace {

constexpr int64_t given_value = -1;
using OnnxProducers = std::unordered_map<std::string_view, int64_t>;  // a node's index, or `given_value`

OnnxProducers find_producers(const OnnxModel& model) {
  OnnxProducers producers;
  const auto define = [&](const std::string& name, int64_t node) {
    if (!name.empty() && !producers.emplace(name, node).second)
      throw InputError("{} is defined twice", quote(name));
  };
  for (const OnnxPort& input : model.inputs) define(input.name, given_value);
  for (const auto& [name, tensor] : model.initializers) producers.emplace(name, given_value);
  for (int64_t node = 0; node < std::ssize(model.nodes); ++node) {
    for (const std::string& name : model.nodes[node].outputs) define(name, node);
  }
  for (const OnnxPort& output : model.outputs) {
    if (!producers.contains(output.name))
      throw InputError("nothing computes the output {}", quote(output.name));
  }
  return producers;
}

// Every node that still waits reads from another that does, so following such inputs for long enough ends in
// a cycle.
const OnnxNode& node_in_cycle(const OnnxModel& model, const OnnxProducers& producers,
                              const std::vector<int64_t>& waiting) {
  int64_t node = std::ranges::max_element(waiting) - waiting.begin();
  for (std::vector<bool> seen(waiting.size()); !seen[node];) {
    seen[node] = true;
    for (const std::string& name : model.nodes[node].inputs) {
      const int64_t producer = name.empty() ? given_value : producers.at(name);
      if (producer != given_value && waiting[producer] > 0) node = producer;
    }
  }
  return model.nodes[node];
}

}  // namespace

std::optional<Extents> OnnxPort::fixed_shape() const {
  if (!shape) return std::nullopt;
  Extents sizes;
  for (const OnnxDim& dim : *shape) {
    if (dim.size < 0) return std::nullopt;
    sizes.push_back(dim.size);
  }
  return sizes;
}

std::string OnnxPort::describe() const {
  if (!shape) return std::string(name_of(dtype));
  std::string dims;
  for (const OnnxDim& dim : *shape) {
    const bool is_plain =
        std::ranges::all_of(dim.symbol, [](char letter) { return letter >= ' ' && letter <= '~'; });
    dims += dims.empty() ? "" : ", ";
    dims += dim.size >= 0 ? std::to_string(dim.size) : is_plain && !dim.symbol.empty() ? dim.symbol : "?";
  }
  return fmt::format("{}[{}]", name_of(dtype), dims);
}

int64_t OnnxModel::weight_elements() const {
  int64_t elements = 0;
  for (const auto& [name, tensor] : initializers) elements += tensor.elements();
  for (const OnnxNode& node : nodes) {
    for (const auto& [name, attribute] : node.attributes)
      elements += attribute.tensor ? attribute.tensor->elements() : 0;
  }
  return elements;
}

OnnxModel read_onnx(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  try {
    return parse_onnx(bytes, std::filesystem::absolute(path).parent_path());
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

void sort_onnx_nodes(OnnxModel& model) {
  const OnnxProducers producers = find_producers(model);
  std::vector<std::vector<int64_t>> readers(model.nodes.size());
  std::vector<int64_t> waiting(model.nodes.size());
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> ready;
  for (int64_t node = 0; node < std::ssize(model.nodes); ++node) {
    for (const std::string& name : model.nodes[node].inputs) {
      if (name.empty()) continue;
      const auto producer = producers.find(name);
      if (producer == producers.end())
        throw InputError("node {} reads {}, which nothing defines", quote(model.nodes[node].name),
                         quote(name));
      if (producer->second == given_value) continue;
      readers[producer->second].push_back(node);
      ++waiting[node];
    }
    if (waiting[node] == 0) ready.push(node);
  }
  std::vector<OnnxNode> sorted;
  while (!ready.empty()) {
    const int64_t node = ready.top();
    ready.pop();
    sorted.push_back(model.nodes[node]);
    for (const int64_t reader : readers[node]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (sorted.size() < model.nodes.size())
    throw InputError("the graph has a cycle through node {}",
                     quote(node_in_cycle(model, producers, waiting).name));
  model.nodes = std::move(sorted);
}

DType onnx_dtype(int64_t number) {
  constexpr std::array names = {"undefined", "float32", "uint8",     "int8",       "uint16",  "int16",
                                "int32",     "int64",   "string",    "bool",       "float16", "float64",
                                "uint32",    "uint64",  "complex64", "complex128", "bfloat16"};
  if (number < 0 || number >= std::ssize(names))
    throw InputError("element type {} is not supported; from 17 on, they are those of 8 bits or fewer",
                     number);
  if (const std::optional<DType> dtype = parse_dtype(names.at(number))) return *dtype;
  throw InputError("the element type {} is not supported", names.at(number));
}

}  // namespace infer_dist::models
