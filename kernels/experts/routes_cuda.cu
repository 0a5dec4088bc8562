#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist {
namespace {

constexpr int route_warps = 4;
constexpr int grouping_threads = op::Route::most_experts;
constexpr int summing_threads = 256;
constexpr int summing_vector = 8;
static_assert(op::Route::most_chosen <= warp_size && op::Route::most_experts <= warp_size * 32);

// Larger for a larger logit, and then for a lower id. It is never zero.
__device__ uint64_t rank_of_expert(float logit, int32_t expert) {
  const uint32_t bits = __float_as_uint(logit + 0.F);  // minus zero ties with zero
  return uint64_t{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | ~static_cast<uint32_t>(expert);
}

// A warp for each row. A lane looks after every 32nd expert, and lane i keeps choice i.
__global__ void route_kernel(op::Route route, const StepCounts* counts, Extent extent, int32_t rows,
                             Rows<float> logits, Rows<int32_t> choices, Rows<float> weights) {
  await_earlier_kernels();
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  const auto row = static_cast<int32_t>(blockIdx.x * route_warps + threadIdx.x / warp_size);
  if (row >= true_count(extent, *counts)) {
    if (row < rows && lane < route.chosen) choices[row][lane] = op::Route::no_expert;
    return;
  }
  const float* own = logits[row];
  uint32_t taken = 0;
  int32_t choice = 0;
  for (int32_t place = 0; place < route.chosen; ++place) {
    uint64_t best = 0;
    for (int32_t expert = lane; expert < route.experts; expert += warp_size) {
      if ((taken >> expert / warp_size & 1) == 0) best = Largest()(best, rank_of_expert(own[expert], expert));
    }
    const auto winner = static_cast<int32_t>(~static_cast<uint32_t>(reduce_lanes(best, Largest())));
    if (winner % warp_size == lane) taken |= 1U << winner / warp_size;
    if (place == lane) choice = winner;
  }

  const float largest = own[__shfl_sync(all_lanes, choice, 0)];
  const float mass = lane < route.chosen ? expf(own[choice] - largest) : 0;
  float total = route.among_chosen ? mass : 0;
  for (int32_t expert = lane; !route.among_chosen && expert < route.experts; expert += warp_size)
    total += expf(own[expert] - largest);
  total = reduce_lanes(total, Sum());
  if (lane >= route.chosen) return;
  choices[row][lane] = choice;
  weights[row][lane] = mass / total;
}

// One block. The order within a group differs from run to run, which no sum depends on.
__global__ void __launch_bounds__(grouping_threads)
    group_routes_kernel(Range held, const int32_t* choices, int32_t count, int32_t* routes, int32_t* ends) {
  __shared__ int32_t places[grouping_threads];
  __shared__ int32_t of_warps[warp_size];
  const auto thread = static_cast<int32_t>(threadIdx.x);
  places[thread] = 0;
  await_earlier_kernels();
  __syncthreads();
  for (int32_t route = thread; route < count; route += grouping_threads) {
    if (held.contains(choices[route])) atomicAdd(&places[choices[route] - held.begin], 1);
  }
  __syncthreads();

  const int32_t size = places[thread];
  int32_t end = sum_up_to_lane(size);
  if (thread % warp_size == warp_size - 1) of_warps[thread / warp_size] = end;
  __syncthreads();
  end += reduce_lanes(thread % warp_size < thread / warp_size ? of_warps[thread % warp_size] : 0, Sum());
  if (thread < held.size()) ends[thread] = end;
  places[thread] = end - size;
  __syncthreads();

  for (int32_t route = thread; route < count; route += grouping_threads) {
    if (held.contains(choices[route])) routes[atomicAdd(&places[choices[route] - held.begin], 1)] = route;
  }
}

// Blocks are rows by runs of columns.
template <typename T>
__global__ void sum_experts_kernel(Range held, int32_t chosen, Rows<T> parts, Rows<int32_t> choices,
                                   Rows<float> weights, Rows<T> out, int32_t width) {
  await_earlier_kernels();
  const auto column = static_cast<int32_t>((blockIdx.y * blockDim.x + threadIdx.x) * summing_vector);
  if (column >= width) return;
  Floats<summing_vector> sums{};
  for (int32_t place = 0; place < chosen; ++place) {
    if (!held.contains(choices[blockIdx.x][place])) continue;
    const float weight = weights[blockIdx.x][place];
    const auto part = load_floats<summing_vector>(parts[int64_t{blockIdx.x} * chosen + place] + column);
#pragma unroll
    for (int i = 0; i < summing_vector; ++i) sums[i] = fmaf(weight, part[i], sums[i]);
  }
  store_floats(out[blockIdx.x] + column, sums);
}

}  // namespace

Kernel bind_cuda(const op::Route& route, const Binding& binding, const CudaContext& context) {
  return [=, logits = binding.inputs[0], choices = binding.outputs[0],
          weights = binding.outputs[1]](const Launch& launch) {
    const auto rows = static_cast<int32_t>(launch.rows(logits));
    launch_kernel(context, route_kernel, {dim3(ceil_div(rows, route_warps)), route_warps * warp_size}, route,
                  launch.step.counts, logits.rows.extent, rows, Rows<float>(logits), Rows<int32_t>(choices),
                  Rows<float>(weights));
  };
}

Kernel bind_cuda(const op::GroupRoutes& group, const Binding& binding, const CudaContext& context) {
  return [=, choices = binding.inputs[0], routes = binding.outputs[0],
          ends = binding.outputs[1]](const Launch& launch) {
    launch_kernel(context, group_routes_kernel, {dim3(1), grouping_threads}, group.held,
                  choices.as<int32_t>(), static_cast<int32_t>(launch.rows(routes)), routes.as<int32_t>(),
                  ends.as<int32_t>());
  };
}

Kernel bind_cuda(const op::SumExperts& sum, const Binding& binding, const CudaContext& context) {
  const Operand parts = binding.inputs[0];
  const Operand choices = binding.inputs[1];
  const Operand weights = binding.inputs[2];
  const Operand out = binding.outputs[0];
  const int64_t vectors = out.columns / summing_vector;
  const int threads = threads_for(vectors, summing_threads);
  return with_element_type(out.dtype, [&]<typename T>(T) -> Kernel {
    return [=](const Launch& launch) {
      launch_kernel(context, sum_experts_kernel<T>,
                    {dim3(launch.rows(out), ceil_div(vectors, threads)), threads}, sum.held,
                    static_cast<int32_t>(choices.columns), Rows<T>(parts), Rows<int32_t>(choices),
                    Rows<float>(weights), Rows<T>(out), static_cast<int32_t>(out.columns));
    };
  });
}

}  // namespace infer_dist
