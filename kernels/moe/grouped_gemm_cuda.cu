// The grouped product on any GPU. Grids are tiles of outputs by as many tiles of routes as there can be, and
// each block finds its own from the groups' ends. Past a group's or a matrix's end, a tile repeats the last
// route or output.

#include "kernels/cuda/binders.h"
#include "kernels/elementwise/activate.cuh"
#include "kernels/float8/scaled_tile.cuh"
#include "kernels/moe/hopper/launch.h"
#include "kernels/moe/route_tiles.cuh"

namespace infer_dist {
namespace {

// `Stored` is T, or Float8Pair for a scaled product.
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
  op::Activation::Function function;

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
  int32_t count = 0;  // none: the block has no work

  __device__ int32_t operator[](int row) const { return routes[min(row, count - 1)]; }
};

// Each warp works it out for itself.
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

// With a gate, a tile's outputs are by turns eight of the gate and the same eight of `up`.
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

// An expert leaves at most one tile partly empty.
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

// `gemm` has its operands but for the routes and the output.
template <typename T, typename Stored>
Kernel bind_grouped(GroupedGemm<T, Stored> gemm, const op::ExpertLinear& linear, const Binding& binding,
                    const CudaContext& context) {
  const Operand x = binding.inputs[0];
  const Operand routes = binding.inputs[1];
  const Operand ends = binding.inputs[2];
  if (ends.columns == 0) return [](const Launch&) {};
  if (Kernel hopper = bind_hopper_grouped_gemm(binding, context)) return hopper;
  gemm.y = Rows<T>(binding.outputs[0]);
  gemm.routes = routes.as<int32_t>();
  gemm.ends = ends.as<int32_t>();
  gemm.experts = static_cast<int32_t>(ends.columns);
  gemm.outputs = static_cast<int32_t>(linear.outputs);
  gemm.width = static_cast<int32_t>(x.columns * size_of(x.dtype) / sizeof(Stored));
  gemm.routes_per_row = static_cast<int32_t>(routes.rows.factor / x.rows.factor);
  gemm.function = linear.activation.function;
  return [=](const Launch& launch) {
    const int64_t count = launch.rows(routes);
    if constexpr (std::is_same_v<Stored, float>) {
      launch_kernel(
          context, grouped_float32_kernel,
          {grouped_grid(gemm, gemm.outputs, count, ordered_tile, ordered_tile), ordered_tile * ordered_tile},
          gemm);
    } else if (count <= int64_t{linear.experts} * FewOrderedRows::rows) {
      launch_grouped_mma<FewOrderedRows>(gemm, count, context);
    } else {
      launch_grouped_mma<ManyOrderedRows>(gemm, count, context);
    }
  };
}

}  // namespace

Kernel bind_cuda(const op::ExpertLinear& linear, const Binding& binding, const CudaContext& context) {
  const std::vector<Operand>& in = binding.inputs;
  return with_element_type(in[0].dtype, [&]<typename T>(T) {
    GroupedGemm<T> gemm{};
    gemm.x = Rows<T>(in[0]);
    gemm.weight = Rows<T>(in[3]);
    if (in.size() > 4) gemm.up = Rows<T>(in[4]);
    return bind_grouped(gemm, linear, binding, context);
  });
}

Kernel bind_cuda(const op::ScaledExpertLinear& scaled, const Binding& binding, const CudaContext& context) {
  const std::vector<Operand>& in = binding.inputs;
  return with_element_type(scaled.dtype, [&]<typename T>(T) {
    GroupedGemm<T, Float8Pair> gemm{};
    gemm.blocks = static_cast<int32_t>(in[3].columns);
    gemm.x = pairs_of(in[0]);
    gemm.x_scales = Rows<float>(in[3]);
    gemm.weight = pairs_of(in[4]);
    gemm.weight_scales = Rows<float>(in[5]);
    if (in.size() > 6) {
      gemm.up = pairs_of(in[6]);
      gemm.up_scales = Rows<float>(in[7]);
    }
    return bind_grouped(gemm, scaled.linear, binding, context);
  });
}

}  // namespace infer_dist
