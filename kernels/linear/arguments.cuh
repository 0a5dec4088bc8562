#pragma once

#include "kernels/cuda/elements.cuh"

namespace infer_dist {

// What our own linear kernels take.
template <typename T, typename Output>
struct LinearArguments {
  Rows<T> x;
  Rows<T> weight;
  const Output* bias;  // may be null
  Rows<Output> y;
  int32_t rows = 0;  // set for each launch
  int32_t width;
  int32_t outputs;

  explicit LinearArguments(const Binding& binding)
      : x(binding.inputs[0]),
        weight(binding.inputs[1]),
        bias(binding.inputs.size() > 2 ? binding.inputs[2].as<Output>() : nullptr),
        y(binding.outputs[0]),
        width(static_cast<int32_t>(binding.inputs[0].columns)),
        outputs(static_cast<int32_t>(binding.outputs[0].columns)) {}

  LinearArguments with_rows(int64_t count) const {
    LinearArguments arguments = *this;
    arguments.rows = static_cast<int32_t>(count);
    return arguments;
  }
};

}  // namespace infer_dist
