#include "kernels/cuda/binders.h"
#include "kernels/moe/gemv_cuda.h"
#include "kernels/moe/top_k.cuh"

namespace infer_dist {
namespace {

constexpr int route_warps = 4;
constexpr int grouping_threads = op::Route::most_experts;
constexpr int summing_threads = 256;
constexpr int summing_vector = 8;

struct Routing {
  op::Route route;
  const StepCounts* counts;
  Extent extent;
  int32_t rows;
  Rows<float> logits;
  Rows<int32_t> choices;
  Rows<float> weights;
};

struct Grouping {
  Range held;
  const int32_t* choices;
  int32_t count;
  int32_t* routes;
  int32_t* ends;
};

// A warp for each row.
__device__ void route_rows(const Routing& routing) {
  const auto row = static_cast<int32_t>((blockIdx.x * blockDim.x + threadIdx.x) / warp_size);
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  if (row >= routing.rows) return;
  const bool is_padding = row >= true_count(routing.extent, *routing.counts);
  const ExpertChoice choice = top_k_experts(routing.route, routing.logits[row], routing.route.chosen);
  if (lane >= routing.route.chosen) return;
  routing.choices[row][lane] = is_padding ? op::Route::no_expert : choice.expert;
  if (!is_padding) routing.weights[row][lane] = choice.weight;
}

// By one block, with a thread for each held expert. The order within a group differs from run to run, which
// no sum depends on.
__device__ void group_routes(const Grouping& grouping) {
  __shared__ int32_t places[grouping_threads];
  __shared__ int32_t per_warp[warp_size];
  const auto thread = static_cast<int32_t>(threadIdx.x);
  const auto for_each_route = [&](const auto& visit) {
    constexpr int in_flight = 8;
    const auto threads = static_cast<int32_t>(blockDim.x);
    for (int32_t first = thread; first < grouping.count; first += in_flight * threads) {
      int32_t choices[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i)
        choices[i] = first + i * threads < grouping.count ? grouping.choices[first + i * threads]
                                                          : op::Route::no_expert;
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (grouping.held.contains(choices[i]))
          visit(first + i * threads, &places[choices[i] - grouping.held.begin]);
      }
    }
  };
  places[thread] = 0;
  __syncthreads();
  for_each_route([](int32_t, int32_t* place) { atomicAdd(place, 1); });
  __syncthreads();

  const int32_t size = places[thread];
  int32_t end = warp_inclusive_sum(size);
  if (thread % warp_size == warp_size - 1) per_warp[thread / warp_size] = end;
  __syncthreads();
  end += __reduce_add_sync(all_lanes,
                           thread % warp_size < thread / warp_size ? per_warp[thread % warp_size] : 0);
  if (thread < grouping.held.size()) grouping.ends[thread] = end;
  places[thread] = end - size;
  __syncthreads();
  for_each_route([&](int32_t route, int32_t* place) { grouping.routes[atomicAdd(place, 1)] = route; });
}

__global__ void route_kernel(Routing routing) {
  pdl_trigger_and_wait();
  route_rows(routing);
}

__global__ void __launch_bounds__(grouping_threads) group_routes_kernel(Grouping grouping) {
  pdl_trigger_and_wait();
  group_routes(grouping);
}

__global__ void __launch_bounds__(grouping_threads)
    route_and_group_kernel(Routing routing, Grouping grouping) {
  prefetch_l1(routing.counts);
  pdl_trigger_and_wait();
  route_rows(routing);
  group_routes(grouping);
}

Routing routing_of(const Binding& route, const Launch& launch) {
  const Operand& logits = route.inputs[0];
  return {std::get<op::Route>(route.op),
          launch.step.counts,
          logits.rows.extent,
          static_cast<int32_t>(launch.rows(logits)),
          Rows<float>(logits),
          Rows<int32_t>(route.outputs[0]),
          Rows<float>(route.outputs[1])};
}

Grouping grouping_of(const Binding& group, const Launch& launch) {
  return {std::get<op::GroupRoutes>(group.op).held, group.inputs[0].as<int32_t>(),
          static_cast<int32_t>(launch.rows(group.outputs[0])), group.outputs[0].as<int32_t>(),
          group.outputs[1].as<int32_t>()};
}

// Blocks are rows by runs of columns.
template <typename T>
__global__ void sum_experts_kernel(Range held, int32_t chosen, Rows<T> parts, Rows<int32_t> choices,
                                   Rows<float> weights, Rows<T> out, int32_t width) {
  pdl_trigger_and_wait();
  const auto column = static_cast<int32_t>((blockIdx.y * blockDim.x + threadIdx.x) * summing_vector);
  if (column >= width) return;
  Floats<summing_vector> sums{};
  // Routes that are not held are read too, so that no load waits for another.
  constexpr int in_flight = 8;
  for (int32_t first = 0; first < chosen; first += in_flight) {
    Packed<T, summing_vector> values[in_flight];
    int32_t experts[in_flight];
    float factors[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int32_t place = min(first + i, chosen - 1);
      values[i] = *reinterpret_cast<const Packed<T, summing_vector>*>(
          parts[int64_t{blockIdx.x} * chosen + place] + column);
      experts[i] = choices[blockIdx.x][place];
      factors[i] = weights[blockIdx.x][place];
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const bool counts = first + i < chosen && held.contains(experts[i]);
#pragma unroll
      for (int j = 0; j < summing_vector; ++j)
        sums[j] =
            fmaf(counts ? factors[i] : 0, counts ? static_cast<float>(values[i].values[j]) : 0, sums[j]);
    }
  }
  store_floats(out[blockIdx.x] + column, sums);
}

}  // namespace

Kernel bind_cuda(const op::Route&, const Binding& binding, const CudaContext& context) {
  return [=](const Launch& launch) {
    const Routing routing = routing_of(binding, launch);
    launch_kernel(context, route_kernel, {dim3(ceil_div(routing.rows, route_warps)), route_warps * warp_size},
                  routing);
  };
}

Kernel bind_cuda(const op::GroupRoutes&, const Binding& binding, const CudaContext& context) {
  return [=](const Launch& launch) {
    launch_kernel(context, group_routes_kernel, {dim3(1), grouping_threads}, grouping_of(binding, launch));
  };
}

Kernel bind_routing(std::span<const Binding> chain, const std::vector<Kernel>& parts,
                    const CudaContext& context) {
  const Kernel gemv = chain.size() > 2 ? bind_moe_gemv(chain, context) : Kernel();
  return [=, route = chain[0], group = chain[1]](const Launch& launch) {
    const Routing routing = routing_of(route, launch);
    if (routing.rows == 1 && gemv) return gemv(launch);
    const bool fits_a_block = routing.rows * warp_size <= grouping_threads;
    if (fits_a_block) {
      const Grouping grouping = grouping_of(group, launch);
      const int threads =
          threads_for(std::max<int64_t>(routing.rows * warp_size, grouping.held.size()), grouping_threads);
      launch_kernel(context, route_and_group_kernel, {dim3(1), threads}, routing, grouping);
    }
    for (const Kernel& part : std::span(parts).subspan(fits_a_block ? 2 : 0)) part(launch);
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
