#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/ir/op.h"
#include "core/program/args.h"

namespace infer_dist {

// A tensor and its place in device memory. Its symbolic dimensions get their values with each launch.
struct Operand : TensorType {
  void* data = nullptr;          // null if it lies in one of the graph's inputs
  std::vector<int64_t> strides;  // in elements, for each dimension
  // For an operand inside a graph input, whose address comes with each launch: the input's index, and the
  // byte offset in it.
  int32_t input = -1;
  int64_t input_offset = 0;

  // Whether its elements follow each other without gaps, at any sizes.
  bool is_contiguous() const;
};

// The arguments of one call of a graph.
struct Launch {
  Sizes sizes;
  // The device addresses of the graph's inputs, in their order. It is empty during binding, when a backend
  // needs only the operands' shapes.
  std::span<void* const> inputs;

  void* address(const Operand& operand) const;
  MatrixView matrix(const Operand& operand) const;
  StridedView view(const Operand& operand) const;
};

// A node whose operands have been placed in device memory.
struct Binding {
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  void* workspace = nullptr;

  template <typename Kind>
  InputsOf<Kind, Operand> in() const {
    return name_operands<InputsOf<Kind, Operand>>(inputs);
  }
  template <typename Kind>
  OutputsOf<Kind, Operand> out() const {
    return name_operands<OutputsOf<Kind, Operand>>(outputs);
  }
  // The kernel's arguments for one launch. All operands of the op must be matrices.
  template <typename Kind>
  Args<Kind> args(const Launch& launch) const {
    return {op.as<Kind>(),
            make_operands<InputsOf<Kind, MatrixView>>([&](size_t at) { return launch.matrix(inputs[at]); }),
            make_operands<OutputsOf<Kind, MatrixView>>([&](size_t at) { return launch.matrix(outputs[at]); }),
            workspace};
  }
  template <typename Kind>
  TensorArgs<Kind> tensor_args(const Launch& launch) const {
    return {op.as<Kind>(),
            make_operands<InputsOf<Kind, StridedView>>([&](size_t at) { return launch.view(inputs[at]); }),
            make_operands<OutputsOf<Kind, StridedView>>([&](size_t at) { return launch.view(outputs[at]); }),
            workspace};
  }
};

// Puts work on the backend's stream. It neither allocates device memory nor waits for the device.
using Kernel = std::function<void(const Launch&)>;

// A kernel that does the work of some consecutive nodes of a fusion group.
struct BoundKernel {
  Range nodes;
  Kernel kernel;
  // Whether the kernel runs at these sizes. Where it does not, other kernels do its nodes' work. Empty if it
  // always runs.
  std::function<bool(const Sizes&)> runs_at;

  bool runs(const Launch& launch) const { return !runs_at || runs_at(launch.sizes); }
};

}  // namespace infer_dist
