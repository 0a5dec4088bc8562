#include "runtime/graph/graph_inputs.h"

#include <algorithm>

#include "core/base/format.h"

namespace infer_dist::runtime {

GraphInputs::GraphInputs(const models::OnnxModel& model, Backend& backend, bool is_gpu)
    : backend_(backend), is_gpu_(is_gpu) {
  const std::set<std::string> names = models::state_inputs(model);
  for (const models::OnnxPort& port : model.inputs) {
    if (names.contains(port.name) && !model.initializers.contains(port.name)) state_ports_[port.name] = &port;
  }
}

std::map<std::string, TensorType> GraphInputs::types(const GraphArrays& given) const {
  std::map<std::string, TensorType> types;
  for (const auto& [name, array] : given) {
    if (array.on_gpu && !is_gpu_)
      throw InputError("input {} is on a GPU, but the graph runs on the CPU", quote(name));
    types[name] = array.type();
  }
  for (const auto& [name, array] : state_) types.try_emplace(name, array.type());
  for (const auto& [name, port] : state_ports_) {
    if (const std::optional<Extents> shape = port->fixed_shape())
      types.try_emplace(name, tensor_type(port->dtype, *shape));
  }
  return types;
}

HostTensor GraphInputs::read(const GraphArray& array) const {
  if (!array.on_gpu) return HostTensor::copy_of(array.dtype, array.shape, array.data.get());
  HostTensor tensor = HostTensor::zeros(array.dtype, array.shape);
  backend_.read(tensor.data.get(), array.data.get(), tensor.bytes());
  return tensor;
}

std::vector<void*> GraphInputs::place(const Graph& graph, const GraphArrays& given) {
  std::vector<void*> addresses;
  for (const ValueId id : graph.inputs()) {
    const std::string& name = graph.value(id).name;
    const auto array = given.find(name);
    const bool is_state = state_ports_.contains(name);
    if (array != given.end()) {
      const GraphArray placed = on_device(name, array->second, is_state);
      if (is_state) state_[name] = placed;
      addresses.push_back(placed.data.get());
      continue;
    }
    if (!state_.contains(name)) {
      const HostTensor zeros = HostTensor::zeros(graph.type(id).dtype, extents_of(graph.type(id)));
      state_[name] = on_device(name, {zeros.dtype, zeros.shape, zeros.data}, true);
    }
    addresses.push_back(state_.at(name).data.get());
  }
  return addresses;
}

GraphArray GraphInputs::on_device(const std::string& name, const GraphArray& array, bool is_state) {
  const auto address = reinterpret_cast<uintptr_t>(array.data.get());
  if (array.on_gpu && address % Memory::alignment == 0) return array;
  if (array.on_gpu && is_state)
    throw InputError("input {} is updated in place, so it must be aligned to {} bytes", quote(name),
                     Memory::alignment);
  if (!is_gpu_ && !is_state && address % size_of(array.dtype) == 0) return array;

  Staged& staged = staged_[name];
  if (staged.bytes < array.bytes()) staged = {backend_.allocate(array.bytes()), array.bytes()};
  backend_.write(staged.memory.get(), array.data.get(), array.bytes());
  return {array.dtype, array.shape, staged.memory, is_gpu_};
}

}  // namespace infer_dist::runtime
