// The small kernels around an MoE's grouped GEMMs: top-k routing, the sort by expert, and the weighted sum.

#include <algorithm>

#include "kernels/cuda/elements.cuh"
#include "kernels/moe/moe.h"
#include "kernels/moe/top_k.cuh"

namespace infer_dist::kernels {
namespace {

constexpr int route_warps = 4;
constexpr int grouping_threads = op::Route::max_experts;
constexpr int summing_threads = 256;
constexpr int summing_vector = 8;
static_assert(max_rows_routed_in_one_block * warp_size <= grouping_threads);

struct Routing {
  op::Route route;
  const int32_t* real_rows;  // the rest are padding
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
  const bool is_padding = row >= *routing.real_rows;
  const ExpertChoice choice = top_k_experts(routing.route, routing.logits[row], routing.route.top_k);
  if (lane >= routing.route.top_k) return;
  routing.choices[row][lane] = is_padding ? op::Route::no_expert : choice.expert;
  if (!is_padding) routing.weights[row][lane] = choice.weight;
}

// A counting sort by one block, with a thread for each held expert. The order within an expert differs from
// run to run, but no sum depends on it.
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
  prefetch_l1(routing.real_rows);
  pdl_trigger_and_wait();
  route_rows(routing);
  group_routes(grouping);
}

Routing routing_of(const Args<op::Route>& args) {
  return {args.op,
          real_row_count(args),
          static_cast<int32_t>(args.in.logits.rows),
          Rows<float>(args.in.logits),
          Rows<int32_t>(args.out.choices),
          Rows<float>(args.out.weights)};
}

Grouping grouping_of(const Args<op::GroupRoutes>& args) {
  return {args.op.held, args.in.choices.as<int32_t>(), static_cast<int32_t>(args.out.routes.rows),
          args.out.routes.as<int32_t>(), args.out.ends.as<int32_t>()};
}

// The grid is [rows, chunks of columns].
template <typename T>
__global__ void sum_experts_kernel(Range held, int32_t top_k, Rows<T> parts, Rows<int32_t> choices,
                                   Rows<float> weights, Rows<T> out, int32_t width) {
  pdl_trigger_and_wait();
  const auto column = static_cast<int32_t>((blockIdx.y * blockDim.x + threadIdx.x) * summing_vector);
  if (column >= width) return;
  Floats<summing_vector> sums{};
  // Rows of other ranks' experts are loaded too, and then ignored, so that no load depends on another.
  constexpr int in_flight = 8;
  for (int32_t first = 0; first < top_k; first += in_flight) {
    Packed<T, summing_vector> values[in_flight];
    int32_t experts[in_flight];
    float factors[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int32_t place = min(first + i, top_k - 1);
      values[i] = *reinterpret_cast<const Packed<T, summing_vector>*>(
          parts[int64_t{blockIdx.x} * top_k + place] + column);
      experts[i] = choices[blockIdx.x][place];
      factors[i] = weights[blockIdx.x][place];
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const bool counts = first + i < top_k && held.contains(experts[i]);
#pragma unroll
      for (int j = 0; j < summing_vector; ++j)
        sums[j] =
            fmaf(counts ? factors[i] : 0, counts ? static_cast<float>(values[i].values[j]) : 0, sums[j]);
    }
  }
  store_floats(out[blockIdx.x] + column, sums);
}

}  // namespace

void route_cuda(const CudaContext& context, const Args<op::Route>& args) {
  launch_kernel(context, route_kernel,
                {dim3(ceil_div(args.in.logits.rows, route_warps)), route_warps * warp_size},
                routing_of(args));
}

void group_routes_cuda(const CudaContext& context, const Args<op::GroupRoutes>& args) {
  launch_kernel(context, group_routes_kernel, {dim3(1), grouping_threads}, grouping_of(args));
}

void route_and_group_cuda(const CudaContext& context, const Args<op::Route>& route,
                          const Args<op::GroupRoutes>& group) {
  const int threads = threads_for(std::max<int64_t>(route.in.logits.rows * warp_size, group.op.held.size()),
                                  grouping_threads);
  launch_kernel(context, route_and_group_kernel, {dim3(1), threads}, routing_of(route), grouping_of(group));
}

void sum_experts_cuda(const CudaContext& context, const Args<op::SumExperts>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  const int64_t vectors = y.columns / summing_vector;
  const int threads = threads_for(vectors, summing_threads);
  with_element_type(y.dtype, [&]<typename T>(T) {
    launch_kernel(context, sum_experts_kernel<T>, {dim3(y.rows, ceil_div(vectors, threads)), threads},
                  args.op.held, static_cast<int32_t>(in.choices.columns), Rows<T>(in.x),
                  Rows<int32_t>(in.choices), Rows<float>(in.weights), Rows<T>(y),
                  static_cast<int32_t>(y.columns));
  });
}

}  // namespace infer_dist::kernels
