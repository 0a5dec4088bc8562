// The grouped product on any GPU. Grids are tiles of outputs by as many tiles of routes as there can be, and
// each block finds its own from the groups' ends. Past a group's or a matrix's end, a tile repeats the last
// route or output.

#include "kernels/cuda/binders.h"
#include "kernels/elementwise/activate.cuh"
#include "kernels/experts/route_tiles.cuh"
#include "kernels/experts/tiled/launch.h"
#include "kernels/float8/scaled_tile.cuh"

namespace infer_dist {
namespace {

// `Stored` is T, or Float8Pair for a scaled product.
template <typename T, typename Stored = T>
struct GroupedProduct {
  Rows<Stored> x;
  Rows<Stored> weight;
  Rows<Stored> up;  // may be absent
  Rows<T> y;
  const int32_t* routes;
  const int32_t* ends;
  int32_t experts;
  int32_t outputs;
  int32_t width;
  int32_t routes_of_row;  // of x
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
template <int Height, typename Product>
__device__ RouteTile find_route_tile(const Product& product) {
  const TileRows rows = RouteTiles<Height, Height, Product>(product).find(static_cast<int32_t>(blockIdx.y));
  return {rows.expert, product.routes + rows.first, rows.count};
}

__global__ void __launch_bounds__(ordered_tile* ordered_tile)
    grouped_float32_kernel(GroupedProduct<float> product) {
  await_earlier_kernels();
  const RouteTile tile = find_route_tile<ordered_tile>(product);
  if (tile.count == 0) return;
  const int32_t route = tile[ordered_down()];
  const auto first_output = static_cast<int32_t>(blockIdx.x * ordered_tile);
  const auto sum_with = [&](const Rows<float>& matrix) {
    return ordered_float32_sum(product.x[route / product.routes_of_row],
                               product.weight_row(matrix, tile.expert, first_output + ordered_down()),
                               product.width);
  };
  float sum = sum_with(product.weight);
  if (product.up.data != nullptr) sum = activate(product.function, sum) * sum_with(product.up);
  const int32_t output = first_output + ordered_across();
  if (ordered_down() < tile.count && output < product.outputs) product.y[route][output] = sum;
}

// With a gate, a tile's outputs are by turns eight of the gate and the same eight of `up`.
template <typename T, typename Stored, typename Shape>
__global__ void __launch_bounds__(ordered_threads) grouped_mma_kernel(GroupedProduct<T, Stored> product) {
  await_earlier_kernels();
  const RouteTile tile = find_route_tile<Shape::rows>(product);
  if (tile.count == 0) return;
  const bool gated = product.up.data != nullptr;
  const auto output_of = [&](int line) {
    const int32_t index = static_cast<int32_t>(blockIdx.x) * Shape::outputs + line;
    return gated ? index / 16 * 8 + index % 8 : index;
  };
  const auto store = [&](int32_t output, int row, float value) {
    if (row < tile.count && output < product.outputs) product.y[tile[row]][output] = static_cast<T>(value);
  };
  const auto row_in = [&](int line, auto weight, auto up) {
    return product.weight_row(gated && line % 16 >= 8 ? up : weight, tile.expert, output_of(line));
  };
  const auto arithmetic = [&] {
    if constexpr (std::is_same_v<Stored, Float8Pair>) {
      return scaled_sums<Shape>(
          product.blocks, [&](int line) { return row_in(line, product.weight_scales, product.up_scales); },
          [&](int row) { return product.x_scales[tile[row] / product.routes_of_row]; });
    } else {
      return PlainSums<T>();
    }
  };
  multiply_ordered_tile<Shape>(
      arithmetic(),
      [&](int line) { return reinterpret_cast<const uint16_t*>(row_in(line, product.weight, product.up)); },
      [&](int row) {
        return reinterpret_cast<const uint16_t*>(product.x[tile[row] / product.routes_of_row]);
      },
      product.width,
      [&](int line, int row, float sum, float other) {
        store(output_of(line), row,
              gated ? activate(product.function, rounded<T>(sum)) * rounded<T>(other) : sum);
        if (!gated) store(output_of(line + 8), row, other);
      });
}

// An expert leaves at most one tile partly empty.
template <typename Product>
dim3 grouped_grid(const Product& product, int64_t lines, int64_t routes, int tile_lines, int tile_rows) {
  return dim3(ceil_div(lines, tile_lines), std::min(routes, routes / tile_rows + product.experts));
}

template <typename Shape, typename T, typename Stored>
void launch_grouped_mma(const GroupedProduct<T, Stored>& product, int64_t routes,
                        const CudaContext& context) {
  const int64_t lines = product.up.data != nullptr ? 2 * round_up(product.outputs, 8) : product.outputs;
  launch_kernel(context, grouped_mma_kernel<T, Stored, Shape>,
                {grouped_grid(product, lines, routes, Shape::outputs, Shape::rows), ordered_threads},
                product);
}

// `product` has its operands but for the routes and the output.
template <typename T, typename Stored>
Kernel bind_grouped(GroupedProduct<T, Stored> product, const op::ExpertLinear& linear, const Binding& binding,
                    const CudaContext& context) {
  const Operand x = binding.inputs[0];
  const Operand routes = binding.inputs[1];
  const Operand ends = binding.inputs[2];
  if (ends.columns == 0) return [](const Launch&) {};
  if (Kernel tiled = bind_tiled_experts(binding, context)) return tiled;
  product.y = Rows<T>(binding.outputs[0]);
  product.routes = routes.as<int32_t>();
  product.ends = ends.as<int32_t>();
  product.experts = static_cast<int32_t>(ends.columns);
  product.outputs = static_cast<int32_t>(linear.outputs);
  product.width = static_cast<int32_t>(x.columns * size_of(x.dtype) / sizeof(Stored));
  product.routes_of_row = static_cast<int32_t>(routes.rows.factor / x.rows.factor);
  product.function = linear.activation.function;
  return [=](const Launch& launch) {
    const int64_t count = launch.rows(routes);
    if constexpr (std::is_same_v<Stored, float>) {
      launch_kernel(context, grouped_float32_kernel,
                    {grouped_grid(product, product.outputs, count, ordered_tile, ordered_tile),
                     ordered_tile * ordered_tile},
                    product);
    } else if (count <= int64_t{linear.experts} * FewOrderedRows::rows) {
      launch_grouped_mma<FewOrderedRows>(product, count, context);
    } else {
      launch_grouped_mma<ManyOrderedRows>(product, count, context);
    }
  };
}

}  // namespace

Kernel bind_cuda(const op::ExpertLinear& linear, const Binding& binding, const CudaContext& context) {
  const std::vector<Operand>& in = binding.inputs;
  return with_element_type(in[0].dtype, [&]<typename T>(T) {
    GroupedProduct<T> product{};
    product.x = Rows<T>(in[0]);
    product.weight = Rows<T>(in[3]);
    if (in.size() > 4) product.up = Rows<T>(in[4]);
    return bind_grouped(product, linear, binding, context);
  });
}

Kernel bind_cuda(const op::ScaledExpertLinear& scaled, const Binding& binding, const CudaContext& context) {
  const std::vector<Operand>& in = binding.inputs;
  return with_element_type(scaled.dtype, [&]<typename T>(T) {
    GroupedProduct<T, Float8Pair> product{};
    product.blocks = static_cast<int32_t>(in[3].columns);
    product.x = pairs_of(in[0]);
    product.x_scales = Rows<float>(in[3]);
    product.weight = pairs_of(in[4]);
    product.weight_scales = Rows<float>(in[5]);
    if (in.size() > 6) {
      product.up = pairs_of(in[6]);
      product.up_scales = Rows<float>(in[7]);
    }
    return bind_grouped(product, scaled.linear, binding, context);
  });
}

}  // namespace infer_dist
