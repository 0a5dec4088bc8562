// op::Normalize. Aligned rows of up to 8,192 elements stay in registers, and the others go to the kernel that
// the CPU shares.

#include "kernels/tensor/cuda/kernels.h"
#include "kernels/tensor/cuda/loops.cuh"

namespace infer_dist::kernels {
namespace {

constexpr int normalize_vector = 8;
constexpr int normalize_vectors = 4;  // for each thread

struct RegisterNormalizeTask : NormalizeTask {
  template <DType Type>
  __device__ void run(int64_t row, const ThreadTeam& team) const {
    using Vector = float[normalize_vector];
    const auto width = static_cast<int32_t>(in.x.shape[in.x.axes - 1]);
    const auto for_each_vector = [&](const auto& visit) {
#pragma unroll
      for (int vector = 0; vector < normalize_vectors; ++vector) {
        const auto column = static_cast<int32_t>((vector * team.size() + team.lane()) * normalize_vector);
        if (column < width) visit(vector, column);
      }
    };
    constexpr DType dtype = Type;
    Vector x[normalize_vectors];
    const int64_t first = StridedRow(in.x, row).first;
    for_each_vector(
        [&](int vector, int32_t column) { load_run(in.x.data, dtype, first + column, x[vector]); });
    if (in.residual) {
      const int64_t start = StridedRow(in.residual, row).first;
      Vector residual[normalize_vectors];
      for_each_vector([&](int vector, int32_t column) {
        load_run(in.residual.data, dtype, start + column, residual[vector]);
      });
      for_each_vector([&](int vector, int32_t column) {
        for (int i = 0; i < normalize_vector; ++i)
          x[vector][i] = round_float(x[vector][i] + residual[vector][i], dtype);
        if (out.sum) store_run(out.sum.data, dtype, row * width + column, x[vector]);
      });
    }

    const auto mean_of = [&](const auto& function) {
      float total = 0;
      for_each_vector([&](int vector, int32_t) {
        for (const float value : x[vector]) total += function(value);
      });
      return team.reduce(total, Sum()) / static_cast<float>(width);
    };
    const float mean = norm.centred ? mean_of([](float value) { return value; }) : 0;
    const float scale =
        rsqrtf(mean_of([&](float value) { return (value - mean) * (value - mean); }) + norm.epsilon);
    for_each_vector([&](int vector, int32_t column) {
      Vector weight = {1, 1, 1, 1, 1, 1, 1, 1};
      Vector y = {};
      if (in.weight) load_run(in.weight.data, in.weight.dtype, column, weight);
      if (in.bias) load_run(in.bias.data, in.bias.dtype, column, y);
      for (int i = 0; i < normalize_vector; ++i) y[i] += (x[vector][i] - mean) * scale * weight[i];
      store_run(out.y.data, dtype, row * width + column, y);
    });
  }
};

// With a constant dtype, the kernel has no branches between its loads.
template <DType Type>
__global__ void __launch_bounds__(tensor_threads)
    register_normalize_kernel(int64_t rows, ThreadTeam team,
                              const __grid_constant__ RegisterNormalizeTask task) {
  pdl_trigger_and_wait();
  const int64_t row = int64_t{blockIdx.x} * (tensor_threads / team.threads) + threadIdx.x / team.threads;
  if (row < rows) task.run<Type>(row, team);
}

}  // namespace

void normalize_cuda(const CudaContext& context, const TensorArgs<op::Normalize>& args) {
  const auto& [x, weight, bias, residual] = args.in;
  const auto is_aligned = [](const StridedView& view) {
    return !view || has_aligned_runs(view, normalize_vector);
  };
  const int64_t width = x.shape[x.axes - 1];
  constexpr int64_t per_thread = int64_t{normalize_vector} * normalize_vectors;
  if (width > tensor_threads * per_thread || !is_aligned(x) || !is_aligned(weight) || !is_aligned(bias) ||
      !is_aligned(residual))
    return normalize_kernel(context, args);
  // A few rows each get a whole block, for a shorter latency.
  const int64_t rows = count_rows(x);
  const ThreadTeam team{width > warp_size * per_thread || rows <= 2 * context.multiprocessors ? tensor_threads
                                                                                              : warp_size};
  const auto kernel = x.dtype == DType::float32   ? register_normalize_kernel<DType::float32>
                      : x.dtype == DType::float16 ? register_normalize_kernel<DType::float16>
                                                  : register_normalize_kernel<DType::bfloat16>;
  launch_kernel(context, kernel, {blocks_for(rows, tensor_threads / team.threads), tensor_threads}, rows,
                team, RegisterNormalizeTask{{args.op, args.in, args.out}});
}

}  // namespace infer_dist::kernels
