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
  // If it lies in an input, whose address comes with each launch: which one, and at what byte.
  int32_t input = -1;
  int64_t input_offset = 0;

  // Whether its elements follow each other without gaps, at any sizes.
  bool is_contiguous() const;
};

// The arguments of one call of a graph.
struct Launch {
  Sizes sizes;
  // The device addresses of the graph's inputs, in their order. A backend leaves this empty to look at a
  // bucket's shapes while it binds.
  std::span<void* const> inputs;

  void* address(const Operand& operand) const;
  MatrixView matrix(const Operand& operand) const;
};

// A node with its memory.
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
  // For an op whose operands are all matrices.
  template <typename Kind>
  Args<Kind> args(const Launch& launch) const {
    return {op.as<Kind>(),
            make_operands<InputsOf<Kind, MatrixView>>([&](size_t at) { return launch.matrix(inputs[at]); }),
            make_operands<OutputsOf<Kind, MatrixView>>([&](size_t at) { return launch.matrix(outputs[at]); }),
            workspace};
  }
};

// Puts work on the backend's stream. It neither allocates device memory nor waits for the device.
using Kernel = std::function<void(const Launch&)>;

// A kernel that does the work of some consecutive nodes of a fusion group.
struct BoundKernel {
  Range nodes;
  Kernel kernel;
  // Empty if it always runs. Otherwise other kernels do its nodes' work at the sizes for which this is false.
  std::function<bool(const Sizes&)> runs_at;

  bool runs(const Launch& launch) const { return !runs_at || runs_at(launch.sizes); }
};

}  // namespace infer_dist
