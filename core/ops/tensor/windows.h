#pragma once

#include <vector>

#include "core/ops/tensor/rules.h"

// Ops that slide a window over one to three spatial axes. Their tensors are channels-last, [N, spatial...,
// C], since that is the layout that tensor cores and the CPU's GEMM read fastest.

namespace infer_dist {

// Along one spatial axis, tap t of output o reads the input at o * stride + t * dilation - pad_before.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  int64_t outputs = 1;  // a pool's last window may reach past the padding
};

namespace op {

// y = relu(convolve(x, weight) + bias + residual), with sums in float32.
struct Convolution : ReplicatedOp {
  static constexpr auto name = "convolution";
  std::vector<WindowAxis> window;
  int64_t groups = 1;
  bool relu = false;

  template <typename T>
  struct Inputs {
    T x;
    T weight;    // [output channels, taps..., C / groups]
    T bias;      // optional; [output channels]
    T residual;  // optional; like y
  };
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  std::string attributes() const;
  std::string label(const Inputs<InputType>& in) const;
};

struct Pool : ReplicatedOp {
  static constexpr auto name = "pool";
  enum class Kind {
    max,
    argmax,  // the row-major index of the maximum among the spatial axes, as an int64
    sum,
    mean,         // over the taps inside x
    padded_mean,  // over the taps inside x and its padding
  };
  Kind kind = Kind::max;
  std::vector<WindowAxis> window;

  template <typename T>
  using Inputs = OneInput<T>;
  template <typename T>
  using Outputs = OneOutput<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  std::string attributes() const;
};

}  // namespace op
}  // namespace infer_dist
