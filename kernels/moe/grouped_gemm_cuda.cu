// The grouped GEMM for any GPU. The grid is [tiles of outputs, tiles of routes]. The host does not know the
// routing, so the second axis is an upper bound. Each block finds its expert and routes from `ends`, and a
// surplus block exits. Where a tile reaches past an expert's routes or outputs, it repeats the last one, and
// stores nothing for it.

#include <algorithm>
#include <type_traits>

#include "kernels/elementwise/activate.cuh"
#include "kernels/float8/scaled_tile.cuh"
#include "kernels/moe/moe.h"
#include "kernels/moe/route_tiles.cuh"

namespace infer_dist::kernels {
namespace {

// `Stored` is T, or Float8Pair for an FP8 GEMM.
template <typename T, typename Stored = T>
struct GroupedGemm {
  Rows<Stored> x;
  Rows<Stored> weight;
  Rows<Stored> up;  // may be absent
  Rows<T> y;
  const int32_t* routes;
  const int32_t* ends;
  int32_t experts;
  int32_t outputs;
  int32_t width;
  int32_t routes_per_row;  // of x
  ActivationFunction function;

  int32_t blocks = 0;
  Rows<float> x_scales{};
  Rows<float> weight_scales{};
  Rows<float> up_scales{};

  template <typename Element>
  __device__ const Element* weight_row(Rows<Element> matrix, int32_t expert, int32_t output) const {
    return matrix[int64_t{expert} * outputs + min(output, outputs - 1)];
  }
};

struct RouteTile {
  int32_t expert = 0;
  const int32_t* routes = nullptr;
  int32_t count = 0;  // 0 if the block has no work

  __device__ int32_t operator[](int row) const { return routes[min(row, count - 1)]; }
};

// This block's tile of routes. Each warp computes it for itself, so no barrier is needed.
template <int Height, typename Gemm>
__device__ RouteTile find_route_tile(const Gemm& gemm) {
  const TileRows rows = RouteTiles<Height, Height, Gemm>(gemm).find(static_cast<int32_t>(blockIdx.y));
  return {rows.expert, gemm.routes + rows.first, rows.count};
}

__global__ void __launch_bounds__(ordered_tile* ordered_tile)
    grouped_float32_kernel(GroupedGemm<float> gemm) {
  pdl_trigger_and_wait();
  const RouteTile tile = find_route_tile<ordered_tile>(gemm);
  if (tile.count == 0) return;
  const int32_t route = tile[ordered_thread_row()];
  const auto first_output = static_cast<int32_t>(blockIdx.x * ordered_tile);
  const auto sum_with = [&](const Rows<float>& matrix) {
    return ordered_float32_sum(gemm.x[route / gemm.routes_per_row],
                               gemm.weight_row(matrix, tile.expert, first_output + ordered_thread_row()),
                               gemm.width);
  };
  float sum = sum_with(gemm.weight);
  if (gemm.up.data != nullptr) sum = activate(gemm.function, sum) * sum_with(gemm.up);
  const int32_t output = first_output + ordered_thread_column();
  if (ordered_thread_row() < tile.count && output < gemm.outputs) gemm.y[route][output] = sum;
}

// With a gate, a tile's weight rows alternate between eight of the gate and the same eight of `up`, so that
// one thread holds both sums of an output.
template <typename T, typename Stored, typename Shape>
__global__ void __launch_bounds__(ordered_threads) grouped_mma_kernel(GroupedGemm<T, Stored> gemm) {
  pdl_trigger_and_wait();
  const RouteTile tile = find_route_tile<Shape::rows>(gemm);
  if (tile.count == 0) return;
  const bool gated = gemm.up.data != nullptr;
  const auto output_of = [&](int line) {
    const int32_t index = static_cast<int32_t>(blockIdx.x) * Shape::outputs + line;
    return gated ? index / 16 * 8 + index % 8 : index;
  };
  const auto store = [&](int32_t output, int row, float value) {
    if (row < tile.count && output < gemm.outputs) gemm.y[tile[row]][output] = static_cast<T>(value);
  };
  const auto row_in = [&](int line, auto weight, auto up) {
    return gemm.weight_row(gated && line % 16 >= 8 ? up : weight, tile.expert, output_of(line));
  };
  const auto arithmetic = [&] {
    if constexpr (std::is_same_v<Stored, Float8Pair>) {
      return scaled_accumulation<Shape>(
          gemm.blocks, [&](int line) { return row_in(line, gemm.weight_scales, gemm.up_scales); },
          [&](int row) { return gemm.x_scales[tile[row] / gemm.routes_per_row]; });
    } else {
      return PlainAccumulation<T>();
    }
  };
  multiply_ordered_tile<Shape>(
      arithmetic(),
      [&](int line) { return reinterpret_cast<const uint16_t*>(row_in(line, gemm.weight, gemm.up)); },
      [&](int row) { return reinterpret_cast<const uint16_t*>(gemm.x[tile[row] / gemm.routes_per_row]); },
      gemm.width,
      [&](int line, int row, float sum, float other) {
        store(output_of(line), row,
              gated ? activate(gemm.function, rounded<T>(sum)) * rounded<T>(other) : sum);
        if (!gated) store(output_of(line + 8), row, other);
      });
}

// Each expert leaves at most one tile partly empty, which bounds the number of tiles.
template <typename Gemm>
dim3 grouped_grid(const Gemm& gemm, int64_t lines, int64_t routes, int tile_lines, int tile_rows) {
  return dim3(ceil_div(lines, tile_lines), std::min(routes, routes / tile_rows + gemm.experts));
}

template <typename Shape, typename T, typename Stored>
void launch_grouped_mma(const GroupedGemm<T, Stored>& gemm, int64_t routes, const CudaContext& context) {
  const int64_t lines = gemm.up.data != nullptr ? 2 * round_up(gemm.outputs, 8) : gemm.outputs;
  launch_kernel(context, grouped_mma_kernel<T, Stored, Shape>,
                {grouped_grid(gemm, lines, routes, Shape::outputs, Shape::rows), ordered_threads}, gemm);
}

template <typename Stored>
Rows<Stored> stored_rows(const MatrixView& view) {
  if constexpr (std::is_same_v<Stored, Float8Pair>) {
    return pairs_of(view);
  } else {
    return Rows<Stored>(view);
  }
}

template <typename T, typename Stored>
void launch_grouped(const CudaContext& context, const Args<op::ExpertLinear>& args) {
  const auto& in = args.in;
  const int64_t routes = in.routes.rows;
  const GroupedGemm<T, Stored> gemm{stored_rows<Stored>(in.x),
                                    stored_rows<Stored>(in.weight),
                                    stored_rows<Stored>(in.up),
                                    Rows<T>(args.out.y),
                                    in.routes.as<int32_t>(),
                                    in.ends.as<int32_t>(),
                                    static_cast<int32_t>(in.ends.columns),
                                    static_cast<int32_t>(args.op.outputs),
                                    static_cast<int32_t>(in.x.columns * size_of(in.x.dtype) / sizeof(Stored)),
                                    static_cast<int32_t>(routes / in.x.rows),
                                    args.op.function,
                                    static_cast<int32_t>(in.x_scales.columns),
                                    Rows<float>(in.x_scales),
                                    Rows<float>(in.weight_scales),
                                    Rows<float>(in.up_scales)};
  if constexpr (std::is_same_v<Stored, float>) {
    launch_kernel(
        context, grouped_float32_kernel,
        {grouped_grid(gemm, gemm.outputs, routes, ordered_tile, ordered_tile), ordered_tile * ordered_tile},
        gemm);
  } else if (routes <= int64_t{args.op.experts} * FewOrderedRows::rows) {
    launch_grouped_mma<FewOrderedRows>(gemm, routes, context);
  } else {
    launch_grouped_mma<ManyOrderedRows>(gemm, routes, context);
  }
}

}  // namespace

void expert_linear_cuda(const CudaContext& context, const Args<op::ExpertLinear>& args) {
  if (args.in.ends.columns == 0) return;  // this rank holds no expert
  with_element_type(args.out.y.dtype, [&]<typename T>(T) {
    if (args.in.x_scales) {
      launch_grouped<T, Float8Pair>(context, args);
    } else {
      launch_grouped<T, T>(context, args);
    }
  });
}

}  // namespace infer_dist::kernels
