#pragma once

#include <cmath>

#include "kernels/attention/elements/access.h"

namespace infer_dist::kernels {

// The public `merge` for one head of one token. The CPU and the GPU share this code.
INFER_DIST_HOST_DEVICE_INLINE void merge_row(const MergeTensors& tensors, int64_t token, int64_t head,
                                             ThreadShare columns) {
  const TensorView& parts = tensors.parts;
  const auto lse_of = [&](int64_t part) {
    return element<float>(tensors.part_lse, tensors.part_lse.offset(part, token, head));
  };
  float largest = -INFINITY;
  for (int64_t part = 0; part < parts.shape[0]; ++part) largest = fmaxf(largest, lse_of(part));

  // A thread takes several columns at once, so that it computes each part's weight less often.
  constexpr int run = 8;
  const int64_t width = parts.shape[3];
  for (int64_t first = columns.first; first < width; first += run * columns.step) {
    float sums[run] = {};
    float total = 0;
    for (int64_t part = 0; part < parts.shape[0]; ++part) {
      if (lse_of(part) == -INFINITY) continue;
      const float weight = expf(lse_of(part) - largest);
      total += weight;
      for (int i = 0; i < run; ++i) {
        const int64_t column = first + i * columns.step;
        if (column < width) sums[i] += weight * load_element(parts, parts.offset(part, token, head, column));
      }
    }
    for (int i = 0; i < run; ++i) {
      const int64_t column = first + i * columns.step;
      if (column >= width) break;
      store_element(tensors.out, tensors.out.offset(token, head, column), total == 0 ? 0 : sums[i] / total);
    }
    if (first == 0 && tensors.lse.present()) {
      element<float>(tensors.lse, tensors.lse.offset(token, head)) = largest + logf(total);
    }
  }
}

}  // namespace infer_dist::kernels
