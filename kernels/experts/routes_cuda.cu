#include "kernels/cuda/binders.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"

namespace infer_dist {
namespace {

constexpr int route_warps = 4;
constexpr int grouping_threads = op::Route::most_experts;
constexpr int summing_threads = 256;
constexpr int summing_vector = 8;
static_assert(op::Route::most_chosen <= warp_size && op::Route::most_experts <= warp_size * 32);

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

// Larger for a larger logit, and never zero.
__device__ uint32_t rank_of_logit(float logit) {
  const uint32_t bits = __float_as_uint(logit + 0.F);  // minus zero ties with zero
  return max(bits >> 31 != 0 ? ~bits : bits | 1U << 31, 1U);
}

// By a warp. A lane looks after every 32nd expert, `Each` of them, and lane i keeps choice i.
template <int Each>
__device__ void route_row(const Routing& routing, int32_t row) {
  const op::Route& route = routing.route;
  const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
  if (row >= routing.rows) return;
  const float* own = routing.logits[row];
  uint32_t ranks[Each];
#pragma unroll
  for (int i = 0; i < Each; ++i)
    ranks[i] = i * warp_size + lane < route.experts ? rank_of_logit(own[i * warp_size + lane]) : 0;
  if (row >= true_count(routing.extent, *routing.counts)) {
    if (lane < route.chosen) routing.choices[row][lane] = op::Route::no_expert;
    return;
  }

  int32_t choice = 0;
  for (int32_t place = 0; place < route.chosen; ++place) {
    uint32_t best = 0;
    int32_t expert = 0;
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      if (ranks[i] > best) expert = i * warp_size + lane;
      best = max(best, ranks[i]);
    }
    const int32_t winner =
        __reduce_min_sync(all_lanes, best == __reduce_max_sync(all_lanes, best) ? expert : INT32_MAX);
#pragma unroll
    for (int i = 0; i < Each; ++i) ranks[i] = i * warp_size + lane == winner ? 0 : ranks[i];
    if (place == lane) choice = winner;
  }

  const float logit = own[choice];
  const float largest = __shfl_sync(all_lanes, logit, 0);
  const float mass = lane < route.chosen ? expf(logit - largest) : 0;
  float total = route.among_chosen ? mass : 0;
  for (int32_t expert = lane; !route.among_chosen && expert < route.experts; expert += warp_size)
    total += expf(own[expert] - largest);
  total = reduce_lanes(total, Sum());
  if (lane >= route.chosen) return;
  routing.choices[row][lane] = choice;
  routing.weights[row][lane] = mass / total;
}

// A warp for each row.
__device__ void route_rows(const Routing& routing) {
  const auto row = static_cast<int32_t>((blockIdx.x * blockDim.x + threadIdx.x) / warp_size);
  routing.route.experts <= 4 * warp_size ? route_row<4>(routing, row)
                                         : route_row<op::Route::most_experts / warp_size>(routing, row);
}

// By one block, with a thread for each held expert. The order within a group differs from run to run, which
// no sum depends on.
__device__ void group_routes(const Grouping& grouping) {
  __shared__ int32_t places[grouping_threads];
  __shared__ int32_t of_warps[warp_size];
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
  int32_t end = sum_up_to_lane(size);
  if (thread % warp_size == warp_size - 1) of_warps[thread / warp_size] = end;
  __syncthreads();
  end += __reduce_add_sync(all_lanes,
                           thread % warp_size < thread / warp_size ? of_warps[thread % warp_size] : 0);
  if (thread < grouping.held.size()) grouping.ends[thread] = end;
  places[thread] = end - size;
  __syncthreads();
  for_each_route([&](int32_t route, int32_t* place) { grouping.routes[atomicAdd(place, 1)] = route; });
}

__global__ void route_kernel(Routing routing) {
  await_earlier_kernels();
  route_rows(routing);
}

__global__ void __launch_bounds__(grouping_threads) group_routes_kernel(Grouping grouping) {
  await_earlier_kernels();
  group_routes(grouping);
}

__global__ void __launch_bounds__(grouping_threads)
    route_and_group_kernel(Routing routing, Grouping grouping) {
  prefetch_near(routing.counts);
  await_earlier_kernels();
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
  await_earlier_kernels();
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
  return [=, route = chain[0], group = chain[1]](const Launch& launch) {
    const Routing routing = routing_of(route, launch);
    if (routing.rows * warp_size > grouping_threads) {
      for (const Kernel& part : parts) part(launch);
      return;
    }
    const Grouping grouping = grouping_of(group, launch);
    const int threads =
        threads_for(std::max<int64_t>(routing.rows * warp_size, grouping.held.size()), grouping_threads);
    launch_kernel(context, route_and_group_kernel, {dim3(1), threads}, routing, grouping);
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
