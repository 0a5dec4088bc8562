#include "kernels/tensor/cpu/tensor_kernels.h"

#include "kernels/tensor/indexing_kernels.h"
#include "kernels/tensor/row_kernels.h"
#include "kernels/tensor/window_kernels.h"

namespace infer_dist::kernels {
namespace {

// The team of kernels/tensor/row_kernels.h, where one thread has the whole row.
struct LoneThread {
  static int64_t lane() { return 0; }
  static int64_t size() { return 1; }
  template <typename T, typename Join>
  static T reduce(T value, const Join&) {
    return value;
  }
};

}  // namespace

template <typename Task>
void for_each_element(const CpuContext& cpu, int64_t count, const Task& task) {
  constexpr int64_t cost = 4;  // an element with its own address arithmetic, in simple ones
  cpu.for_rows(count, cost, task);
}

template <typename Task>
void for_each_row(const CpuContext& cpu, const StridedView& x, const Task& task) {
  cpu.for_rows(count_rows(x), x.shape[x.axes - 1], [&](int64_t row) { task(row, LoneThread()); });
}

void widen_elements(const void* data, DType dtype, int64_t first, int64_t stride, int64_t count, float* to) {
  if (dtype == DType::float32 && stride == 1) {
    std::copy_n(static_cast<const float*>(data) + first, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = load_float(data, dtype, first + i * stride);
  }
}

void narrow_elements(const float* from, int64_t count, void* data, DType dtype, int64_t first) {
  if (dtype == DType::float32) {
    std::copy_n(from, count, static_cast<float*>(data) + first);
  } else {
    for (int64_t i = 0; i < count; ++i) store_float(data, dtype, first + i, from[i]);
  }
}

const std::vector<KernelEntry<CpuContext>>& cpu_tensor_kernels() {
  static const std::vector<KernelEntry<CpuContext>> table = {
      {pointwise_cpu},
      {matmul_cpu, matmul_cpu_workspace},
      {convolution_cpu, convolution_cpu_workspace},
      {pool_kernel<CpuContext>},
      {concat_kernel<CpuContext>},
      {gather_kernel<CpuContext>},
      {scatter_kernel<CpuContext>},
      {reduce_kernel<CpuContext>},
      {cumulative_sum_kernel<CpuContext>},
      {softmax_kernel<CpuContext>},
      {normalize_kernel<CpuContext>},
      {top_k_kernel<CpuContext>},
  };
  return table;
}

}  // namespace infer_dist::kernels
