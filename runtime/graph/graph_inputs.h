#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/program/backend.h"
#include "models/onnx/import.h"

namespace infer_dist::runtime {

// A dense, row-major array in host memory or on the rank's GPU.
struct GraphArray {
  DType dtype = DType::float32;
  Extents shape;
  std::shared_ptr<std::byte> data;
  bool on_gpu = false;

  TensorType type() const { return tensor_type(dtype, shape); }
  int64_t bytes() const { return type().bytes({}); }
};
using GraphArrays = std::map<std::string, GraphArray>;

// Brings a graph's inputs to the device, and keeps its state there: the inputs that the graph updates in
// place.
class GraphInputs {
 public:
  // The arguments must outlive it.
  GraphInputs(const models::OnnxModel& model, Backend& backend, bool is_gpu);

  // The types of the given inputs, and of the state that is left out.
  std::map<std::string, TensorType> types(const GraphArrays& given) const;
  HostTensor read(const GraphArray& array) const;

  // Returns the device addresses of the graph's inputs. An aligned array that is on the device already is
  // used where it is. State that is given on the GPU is updated there. State that is given in host memory is
  // copied, and state that is left out goes on from the last run, or begins as zeros.
  std::vector<void*> place(const Graph& graph, const GraphArrays& given);

 private:
  struct Staged {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  GraphArray on_device(const std::string& name, const GraphArray& array, bool is_state);

  Backend& backend_;
  bool is_gpu_;
  std::map<std::string, const models::OnnxPort*> state_ports_;
  GraphArrays state_;
  std::map<std::string, Staged> staged_;  // by input; it only grows, so that captured addresses stay valid
};

}  // namespace infer_dist::runtime
