// An MoE layer for a single token, as two GEMV kernels with many short-lived blocks. Each warp recomputes the
// top-k from the router's logits, so the second kernel knows its experts without waiting for the first. With
// PDL it starts loading their weights while the first finishes, which keeps DRAM busy between the two.

#include "kernels/elementwise/activate.cuh"
#include "kernels/gemm/fused/norm_prologue.cuh"
#include "kernels/moe/moe.h"
#include "kernels/moe/top_k.cuh"

namespace infer_dist::kernels {
namespace {

constexpr int gate_up_warps = 4;
constexpr int down_outputs = 4;

template <typename T>
struct MoeGemv {
  op::Route route;
  Range held;
  const float* logits;
  Rows<T> x;
  Rows<T> weight;
  Rows<T> up;  // only in the first kernel
  Rows<T> y;
  int32_t outputs;
  int32_t width;
  ActivationFunction function;

  __device__ const T* row_of(Rows<T> matrix, int32_t expert, int32_t output) const {
    return matrix[(expert - held.begin) * outputs + output];
  }
};

// A warp's dot products of x with `Count` rows of weights. `before_x` runs once the first loads of weights
// are under way, and before x is read.
template <typename T, int Count, typename BeforeX>
__device__ Floats<Count> dot_rows(const T* const (&rows)[Count], const T* x, int32_t width,
                                  const BeforeX& before_x) {
  constexpr int in_flight = 16 / Count;
  constexpr int32_t step = warp_size * word_elements;
  const auto own = static_cast<int32_t>(threadIdx.x % warp_size) * word_elements;
  Floats<Count> sums{};
#pragma unroll 1
  for (int32_t first = 0; first < width; first += in_flight * step) {
    uint4 words[in_flight][Count];
#pragma unroll
    for (int i = 0; i < in_flight * Count; ++i) {
      const int32_t column = first + i / Count * step + own;
      words[i / Count][i % Count] =
          column < width ? load_streaming(reinterpret_cast<const uint4*>(rows[i % Count] + column)) : uint4{};
    }
    if (first == 0) before_x();
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int32_t column = first + i * step + own;
      const auto values =
          widen_word<T>(column < width ? *reinterpret_cast<const uint4*>(x + column) : uint4{});
#pragma unroll
      for (int row = 0; row < Count; ++row) {
        const auto weights = widen_word<T>(words[i][row]);
#pragma unroll
        for (int j = 0; j < word_elements; ++j) sums[row] = fmaf(weights[j], values[j], sums[row]);
      }
    }
  }
#pragma unroll
  for (float& sum : sums.values) sum = rounded<T>(warp_reduce(sum, Sum()));
  return sums;
}

template <typename T>
__device__ void prefetch_row(const T* row, int32_t width) {
  constexpr int32_t sector = 32 / sizeof(T);
  for (auto column = static_cast<int32_t>(threadIdx.x % warp_size) * sector; column < width;
       column += warp_size * sector)
    prefetch_l1(row + column);
}

// The gate and up projections. blockIdx.y selects the route, and blockIdx.x selects `gate_up_warps`
// consecutive output features, one for each warp.
template <typename T>
__global__ void __launch_bounds__(gate_up_warps* warp_size, 4)
    moe_gate_up_gemv_kernel(const __grid_constant__ MoeGemv<T> gemv) {
  // The PDL trigger comes after the PDL wait, so that the next kernel may read the router's logits before its
  // own wait.
  pdl_wait();
  pdl_trigger();
  const auto place = static_cast<int32_t>(blockIdx.y);
  const auto output = static_cast<int32_t>(blockIdx.x * gate_up_warps + threadIdx.x / warp_size);
  const int32_t expert =
      __shfl_sync(all_lanes, top_k_experts(gemv.route, gemv.logits, place + 1).expert, place);
  if (!gemv.held.contains(expert)) return;
  const T* const rows[] = {gemv.row_of(gemv.weight, expert, output), gemv.row_of(gemv.up, expert, output)};
  const auto sums = dot_rows(rows, gemv.x[0], gemv.width, [&] {
    if (threadIdx.x < warp_size) prefetch_row(gemv.x[0], gemv.width);
  });
  if (threadIdx.x % warp_size == 0)
    gemv.y[place][output] = static_cast<T>(activate(gemv.function, sums[0]) * sums[1]);
}

// The down projection and the weighted sum. A block computes `down_outputs` consecutive output features, with
// a warp for each route.
template <typename T>
__global__ void __launch_bounds__(max_gemv_routes* warp_size, 2)
    moe_down_gemv_kernel(const __grid_constant__ MoeGemv<T> gemv) {
  __shared__ Floats<down_outputs> parts[max_gemv_routes];
  pdl_trigger();
  const auto place = static_cast<int32_t>(threadIdx.x / warp_size);
  const auto first = static_cast<int32_t>(blockIdx.x * down_outputs);
  const ExpertChoice choice = top_k_experts(gemv.route, gemv.logits, gemv.route.top_k);
  const int32_t expert = __shfl_sync(all_lanes, choice.expert, place);
  Floats<down_outputs> sums{};
  if (gemv.held.contains(expert)) {
    const T* rows[down_outputs];
#pragma unroll
    for (int i = 0; i < down_outputs; ++i) rows[i] = gemv.row_of(gemv.weight, expert, first + i);
    sums = dot_rows(rows, gemv.x[place], gemv.width, [&] {
      pdl_wait();
      prefetch_row(gemv.x[place], gemv.width);
    });
  } else {
    pdl_wait();
  }
  if (threadIdx.x % warp_size == 0) parts[place] = sums;
  __syncthreads();
  if (place > 0) return;
  float total = 0;
  for (int32_t route = 0; route < gemv.route.top_k; ++route)
    total =
        fmaf(__shfl_sync(all_lanes, choice.weight, route), parts[route][threadIdx.x % down_outputs], total);
  if (threadIdx.x < down_outputs) gemv.y[0][first + threadIdx.x] = static_cast<T>(total);
}

template <typename T>
void launch_moe_gemvs(const CudaContext& context, const Args<op::Route>& route, Range held,
                      const Args<op::ExpertLinear>& gate_up, const Args<op::ExpertLinear>& down,
                      const MatrixView& sum) {
  const auto describe = [&](const Args<op::ExpertLinear>& linear, const MatrixView& y) {
    return MoeGemv<T>{route.op,
                      held,
                      route.in.logits.as<float>(),
                      Rows<T>(linear.in.x),
                      Rows<T>(linear.in.weight),
                      Rows<T>(linear.in.up),
                      Rows<T>(y),
                      static_cast<int32_t>(linear.op.outputs),
                      static_cast<int32_t>(linear.in.x.columns),
                      linear.op.function};
  };
  const int32_t routes = route.op.top_k;
  launch_kernel(context, moe_gate_up_gemv_kernel<T>,
                {dim3(gate_up.op.outputs / gate_up_warps, routes), gate_up_warps * warp_size},
                describe(gate_up, gate_up.out.y));
  launch_kernel(context, moe_down_gemv_kernel<T>, {dim3(down.op.outputs / down_outputs), routes * warp_size},
                describe(down, sum));
}

}  // namespace

void moe_gemv_cuda(const CudaContext& context, const Args<op::Route>& route,
                   const Args<op::GroupRoutes>& group, const Args<op::ExpertLinear>& gate_up,
                   const Args<op::ExpertLinear>& down, const Args<op::SumExperts>& sum) {
  if (gate_up.in.x.dtype == DType::bfloat16) {
    launch_moe_gemvs<Bfloat16>(context, route, group.op.held, gate_up, down, sum.out.y);
  } else {
    launch_moe_gemvs<Float16>(context, route, group.op.held, gate_up, down, sum.out.y);
  }
}

}  // namespace infer_dist::kernels
