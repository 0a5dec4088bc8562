#pragma once

#include <cmath>

#include "core/ops/tensor/windows.h"
#include "kernels/tensor/strided.h"

// Pooling for both backends, and the geometry that it shares with convolution. All operands are dense.

namespace infer_dist::kernels {

// A window over a channels-last tensor, with its spatial axes filled up to three. A *pixel* is a position in
// the batch and the spatial axes, counted in row-major order.
struct WindowGeometry {
  WindowAxis axes[3];
  int64_t inputs[3] = {1, 1, 1};
  int64_t channels;

  WindowGeometry(const std::vector<WindowAxis>& window, const StridedView& x)
      : channels(x.shape[x.axes - 1]) {
    for (size_t axis = 0; axis < window.size(); ++axis) {
      axes[3 - window.size() + axis] = window[axis];
      inputs[3 - window.size() + axis] = x.shape[axis + 1];
    }
  }

  INFER_DIST_HOST_DEVICE_INLINE int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  INFER_DIST_HOST_DEVICE_INLINE int64_t image_pixels() const { return inputs[0] * inputs[1] * inputs[2]; }

  // Calls visit(tap, input pixel) for each tap of an output pixel that lies inside x. Returns how many taps
  // lie inside x and its padding.
  template <typename Visit>
  INFER_DIST_HOST_DEVICE_INLINE int64_t for_each_tap(int64_t pixel, const Visit& visit) const {
    int64_t first[3];
    int64_t padded_taps = 1;
    for (int axis = 2; axis >= 0; --axis) {
      const WindowAxis& own = axes[axis];
      first[axis] = pixel % own.outputs * own.stride - own.pad_before;
      pixel /= own.outputs;
      const int64_t room = inputs[axis] + own.pad_after - first[axis];
      padded_taps *=
          room > (own.taps - 1) * own.dilation ? own.taps : (room + own.dilation - 1) / own.dilation;
    }
    for (int64_t i = 0, depth = first[0]; i < axes[0].taps; ++i, depth += axes[0].dilation) {
      if (depth < 0 || depth >= inputs[0]) continue;
      for (int64_t j = 0, row = first[1]; j < axes[1].taps; ++j, row += axes[1].dilation) {
        if (row < 0 || row >= inputs[1]) continue;
        const int64_t row_start = ((pixel * inputs[0] + depth) * inputs[1] + row) * inputs[2];
        for (int64_t k = 0, column = first[2]; k < axes[2].taps; ++k, column += axes[2].dilation) {
          if (column >= 0 && column < inputs[2])
            visit((i * axes[1].taps + j) * axes[2].taps + k, row_start + column);
        }
      }
    }
    return padded_taps;
  }
};

// Computes `Count` channels of one pixel.
template <int Count>
struct PoolTask {
  WindowGeometry geometry;
  op::Pool::Kind kind;
  const void* x;
  void* y;
  DType dtype;

  INFER_DIST_HOST_DEVICE_INLINE void operator()(int64_t index) const {
    using Kind = op::Pool::Kind;
    const int64_t channels = geometry.channels;
    const int64_t channel = index * Count % channels;
    const bool takes_max = kind <= Kind::argmax;
    float results[Count];
    for (float& result : results) result = takes_max ? -INFINITY : 0;
    int64_t winner = -1;  // only where Count is 1
    int64_t taps = 0;
    const int64_t padded_taps = geometry.for_each_tap(index * Count / channels, [&](int64_t, int64_t pixel) {
      float values[Count];
      load_run(x, dtype, pixel * channels + channel, values);
      if (Count == 1 && (winner < 0 || values[0] > results[0])) winner = pixel;
      for (int i = 0; i < Count; ++i)
        results[i] = takes_max ? fmaxf(results[i], values[i]) : results[i] + values[i];
      ++taps;
    });
    if (kind == Kind::argmax) {
      static_cast<int64_t*>(y)[index] = winner % geometry.image_pixels();
      return;
    }
    if (kind >= Kind::mean) {
      for (float& result : results) result /= static_cast<float>(kind == Kind::mean ? taps : padded_taps);
    }
    store_run(y, dtype, index * Count, results);
  }
};

template <typename Context>
void pool_kernel(const Context& context, const TensorArgs<op::Pool>& args) {
  const StridedView& x = args.in.x;
  const StridedView& y = args.out.y;
  const WindowGeometry geometry(args.op.window, x);
  if (args.op.kind != op::Pool::Kind::argmax && has_aligned_runs(x, 8)) {
    for_each_element(context, y.elements() / 8, PoolTask<8>{geometry, args.op.kind, x.data, y.data, x.dtype});
  } else {
    for_each_element(context, y.elements(), PoolTask<1>{geometry, args.op.kind, x.data, y.data, x.dtype});
  }
}

}  // namespace infer_dist::kernels
