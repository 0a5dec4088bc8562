// Two kernels of many short blocks. Each warp finds its expert in the router's logits, so the second kernel
// fetches its weights while the first ends, and the memory is never idle between them.

#include "kernels/experts/lone_row_cuda.h"

#include "kernels/elementwise/activate.cuh"
#include "kernels/experts/choose.cuh"
#include "kernels/linear/fused/norm.cuh"

namespace infer_dist {
namespace {

constexpr int gating_warps = 4;
constexpr int most_lone_routes = 8;
constexpr int summed_outputs = 4;

template <typename T>
struct LoneProduct {
  op::Route route;
  Range held;
  const float* logits;
  Rows<T> x;
  Rows<T> weight;
  Rows<T> up;  // of the first kernel
  Rows<T> y;
  int32_t outputs;
  int32_t width;
  op::Activation::Function function;

  __device__ const T* row_of(Rows<T> matrix, int32_t expert, int32_t output) const {
    return matrix[(expert - held.begin) * outputs + output];
  }
};

// A warp's products of x with `Count` rows. `before_x` runs once their first loads are under way.
template <typename T, int Count, typename BeforeX>
__device__ Floats<Count> multiply_rows(const T* const (&rows)[Count], const T* x, int32_t width,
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
          column < width ? load_once(reinterpret_cast<const uint4*>(rows[i % Count] + column)) : uint4{};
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
  for (float& sum : sums.values) sum = rounded<T>(reduce_lanes(sum, Sum()));
  return sums;
}

template <typename T>
__device__ void prefetch_row(const T* row, int32_t width) {
  constexpr int32_t sector = 32 / sizeof(T);
  for (auto column = static_cast<int32_t>(threadIdx.x % warp_size) * sector; column < width;
       column += warp_size * sector)
    prefetch_near(row + column);
}

// Blocks are runs of outputs by routes, with a warp for each output.
template <typename T>
__global__ void __launch_bounds__(gating_warps* warp_size, 4)
    lone_gated_kernel(const __grid_constant__ LoneProduct<T> product) {
  // In this order, the next kernel finds the logits written.
  wait_without_admitting();
  admit_next_kernel();
  const auto place = static_cast<int32_t>(blockIdx.y);
  const auto output = static_cast<int32_t>(blockIdx.x * gating_warps + threadIdx.x / warp_size);
  const int32_t expert =
      __shfl_sync(all_lanes, choose_experts(product.route, product.logits, place + 1).expert, place);
  if (!product.held.contains(expert)) return;
  const T* const rows[] = {product.row_of(product.weight, expert, output),
                           product.row_of(product.up, expert, output)};
  const auto sums = multiply_rows(rows, product.x[0], product.width, [&] {
    if (threadIdx.x < warp_size) prefetch_row(product.x[0], product.width);
  });
  if (threadIdx.x % warp_size == 0)
    product.y[place][output] = static_cast<T>(activate(product.function, sums[0]) * sums[1]);
}

// A block for each run of outputs, with a warp for each route.
template <typename T>
__global__ void __launch_bounds__(most_lone_routes* warp_size, 2)
    lone_summed_kernel(const __grid_constant__ LoneProduct<T> product) {
  __shared__ Floats<summed_outputs> parts[most_lone_routes];
  admit_next_kernel();
  const auto place = static_cast<int32_t>(threadIdx.x / warp_size);
  const auto first = static_cast<int32_t>(blockIdx.x * summed_outputs);
  const ExpertChoice choice = choose_experts(product.route, product.logits, product.route.chosen);
  const int32_t expert = __shfl_sync(all_lanes, choice.expert, place);
  Floats<summed_outputs> sums{};
  if (product.held.contains(expert)) {
    const T* rows[summed_outputs];
#pragma unroll
    for (int i = 0; i < summed_outputs; ++i) rows[i] = product.row_of(product.weight, expert, first + i);
    sums = multiply_rows(rows, product.x[place], product.width, [&] {
      wait_without_admitting();
      prefetch_row(product.x[place], product.width);
    });
  } else {
    wait_without_admitting();
  }
  if (threadIdx.x % warp_size == 0) parts[place] = sums;
  __syncthreads();
  if (place > 0) return;
  float total = 0;
  for (int32_t route = 0; route < product.route.chosen; ++route)
    total =
        fmaf(__shfl_sync(all_lanes, choice.weight, route), parts[route][threadIdx.x % summed_outputs], total);
  if (threadIdx.x < summed_outputs) product.y[0][first + threadIdx.x] = static_cast<T>(total);
}

template <typename T>
Kernel bind_lone_products(std::span<const Binding> chain, const CudaContext& context) {
  const auto describe = [&](const Binding& binding, const Operand& y) {
    const auto& linear = std::get<op::ExpertLinear>(binding.op);
    return LoneProduct<T>{std::get<op::Route>(chain[0].op),
                          std::get<op::GroupRoutes>(chain[1].op).held,
                          chain[0].inputs[0].as<float>(),
                          Rows<T>(binding.inputs[0]),
                          Rows<T>(binding.inputs[3]),
                          Rows<T>(binding.inputs.back()),
                          Rows<T>(y),
                          static_cast<int32_t>(linear.outputs),
                          static_cast<int32_t>(binding.inputs[0].columns),
                          linear.activation.function};
  };
  return [context, gated = describe(chain[2], chain[2].outputs[0]),
          summed = describe(chain[3], chain[4].outputs[0])](const Launch&) {
    const int32_t routes = gated.route.chosen;
    launch_kernel(context, lone_gated_kernel<T>,
                  {dim3(gated.outputs / gating_warps, routes), gating_warps * warp_size}, gated);
    launch_kernel(context, lone_summed_kernel<T>, {dim3(summed.outputs / summed_outputs), routes * warp_size},
                  summed);
  };
}

}  // namespace

// The sums have another order than those of the grouped product.
Kernel bind_lone_mixture(std::span<const Binding> chain, const CudaContext& context) {
  const DType dtype = chain[2].inputs[0].dtype;
  if (context.options.fixed_order || dtype == DType::float32 ||
      std::get<op::Route>(chain[0].op).chosen > most_lone_routes)
    return {};
  return dtype == DType::bfloat16 ? bind_lone_products<Bfloat16>(chain, context)
                                  : bind_lone_products<Float16>(chain, context);
}

}  // namespace infer_dist
