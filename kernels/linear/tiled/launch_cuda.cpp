#include "kernels/linear/tiled/launch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cuda/launch.h"

namespace infer_dist {
namespace {

constexpr int32_t widest_lone_row = 32768;
// For each multiprocessor, enough to keep the memory busy. More would only queue, ahead of the short loads
// that a step waits for.
constexpr int32_t bytes_on_their_way = 64 << 10;

bool is_lone(const FusedLinear& layer) {
  if (layer.is_scaled()) return layer.scales.x == nullptr;
  return layer.rows == 1 && TiledLinears::holds_lone_row(layer);
}

template <DType Type>
TiledKernel kernel_of_type(const FusedLinear& layer, const LinearTiling& tiling) {
  using enum Scaling;
  const auto find = layer.scaling() == none   ? find_tiled_kernel<Type, none>
                    : layer.scaling() == rows ? find_tiled_kernel<Type, rows>
                                              : find_tiled_kernel<Type, blocks>;
  return find(tiling, is_lone(layer));
}

TiledKernel kernel_for(const FusedLinear& layer, const LinearTiling& tiling) {
  return (layer.dtype == DType::bfloat16 ? kernel_of_type<DType::bfloat16>
                                         : kernel_of_type<DType::float16>)(layer, tiling);
}

// A box is a slab of a tile. Unless its rows are one run, its axes are the column, the row in a run of 32,
// the half of the pair, and the run.
CUtensorMap map_weight(const TensorMapper& mapper, const FusedLinear& layer, const LinearTiling& tiling) {
  const cuuint32_t groups = tiling.groups;
  constexpr cuuint32_t run = TiledLayout::group_pairs;
  const cuuint64_t width = layer.width;
  const cuuint64_t outputs = layer.output.outputs;
  const cuuint64_t span = layer.output.span;
  const cuuint64_t row_bytes = layer.weight.stride * sizeof(uint16_t);
  const std::array strides{row_bytes, span * row_bytes, run * row_bytes};
  using Shape = std::array<cuuint64_t, 4>;
  using Box = std::array<cuuint32_t, 4>;
  if (span == run || tiling.halved) {
    return mapper.map(layer.weight.data, Shape{width, outputs, 1, 1}, strides,
                      Box{TensorMapper::box_columns, tiling.halved ? run : 2 * run * groups, 1, 1});
  }
  return mapper.map(layer.weight.data, Shape{width, run, 2, (outputs - span) / run}, strides,
                    Box{TensorMapper::box_columns, run, 2, groups});
}

CUtensorMap map_rows(const TensorMapper& mapper, const LinearMatrix& matrix, cuuint64_t rows,
                     cuuint64_t width, cuuint32_t box_rows) {
  const cuuint64_t strides[] = {matrix.stride * sizeof(uint16_t)};
  return mapper.map(matrix.data, std::array{width, rows}, strides,
                    std::array{TensorMapper::box_columns, box_rows});
}

}  // namespace

TiledLayout TiledLayout::of(const FusedLinear& layer, const LinearTiling& tiling, bool lone,
                            int32_t shared_bytes) {
  const int32_t slabs = stage_slabs(tiling, lone);
  const int32_t weight_stage = slabs * weight_slab_bytes(tiling);
  const int32_t overrun = tiling.halved ? weight_slab_bytes(tiling) : 0;
  const int32_t x_stage = lone ? 0 : slabs * tiling.rows * slab_row_bytes;
  // The last stage may reach past a lone row, and the tensor cores read on for most of a slab.
  const auto lone_row = static_cast<int32_t>(lone ? (ceil_div(layer.width, slab_columns) + slabs + 1) *
                                                        slab_row_bytes * (layer.is_scaled() ? 2 : 1)
                                                  : 0);
  const int64_t row_scales = layer.scaling() == Scaling::blocks ? 2 : layer.is_scaled() ? 1 : 0;
  const auto x_scales = static_cast<int32_t>(
      round_up(row_scales * tiling.groups * tiling.rows * int64_t{sizeof(float)}, slab_row_bytes));
  const int32_t staging = tiling.groups * std::min(tiling.rows, most_staged_rows) * slab_row_bytes;

  TiledLayout layout{.stages =
                         (shared_bytes - overrun - lone_row - x_scales - staging - single_barrier_bytes) /
                         (weight_stage + x_stage + stage_barrier_bytes)};
  layout.x = layout.stages * weight_stage + overrun;
  layout.x_scales = layout.x + layout.stages * x_stage + lone_row;
  layout.staging = layout.x_scales + x_scales;
  layout.barriers = layout.staging + staging;
  layout.bytes = layout.barriers + single_barrier_bytes + layout.stages * stage_barrier_bytes;
  return layout;
}

// The runs of a tile's two groups have to follow each other in the weight, or lie past its end.
bool TiledLinears::takes(const LinearOutput& output) {
  constexpr int32_t run = TiledLayout::group_pairs;
  return output.span == run || output.span % (output.outputs == 2 * output.span ? run : 2 * run) == 0;
}

bool TiledLinears::holds_lone_row(const FusedLinear& layer) {
  return layer.width * (layer.is_scaled() ? 2 : 1) <= widest_lone_row;
}

void TiledLinears::prepare(FusedLinear layer, LinearTiling tiling) const {
  check_cuda(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel_for(layer, tiling)),
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, context_.shared_bytes),
             "reserving shared memory for a linear layer");
  if (tiling.halved) prepare(layer, {tiling.groups, tiling.rows});
  if (layer.rows == 1 && layer.scaling() == Scaling::rows &&
      std::exchange(layer.scales.x, nullptr) != nullptr)
    prepare(layer, tiling);
}

// A weight that fits the stages gains nothing, since its own blocks fetch it while they wait. Of a larger
// one, only one box in four is taken, so that its layer keeps the memory busy while it reads those from the
// cache.
Lookahead TiledLinears::plan_lookahead(std::span<const Operand> later_weights, int32_t blocks) const {
  constexpr int32_t box_bytes = Lookahead::box_rows * Lookahead::box_columns * sizeof(uint16_t);
  constexpr int32_t bytes_a_cycle = 1600;  // about what the memory gives, if all blocks are waiting
  const auto weight = std::ranges::find_if(later_weights, [&](const Operand& later) {
    return later.rows.factor * later.columns * size_of(later.dtype) >
           int64_t{context_.multiprocessors} * context_.shared_bytes;
  });
  if (weight == later_weights.end()) return {};
  const auto skipped = static_cast<int32_t>(weight - later_weights.begin());
  return {.weight = map_rows(mapper_, {weight->data, TensorMapper::columns_of(weight->stride, weight->dtype)},
                             weight->rows.factor, TensorMapper::columns_of(weight->columns, weight->dtype),
                             Lookahead::box_rows),
          .boxes = skipped == 0 ? 32 : 6,  // together, about what the cache keeps
          .pause = blocks * box_bytes / bytes_a_cycle,
          .row_boxes = static_cast<int32_t>(ceil_div(weight->rows.factor, Lookahead::box_rows)),
          // Layers that look ahead to the same weight take different boxes.
          .first_column = skipped * Lookahead::box_columns,
          .pitch = 4 * Lookahead::box_columns,
          .width = static_cast<int32_t>(TensorMapper::columns_of(weight->columns, weight->dtype))};
}

void TiledLinears::launch(FusedLinear layer, LinearTiling tiling,
                          std::span<const Operand> later_weights) const {
  if (layer.output.needs_pairs()) tiling.halved = false;
  // The second of each pair then lies past the end.
  if (tiling.halved)
    layer.output.span = static_cast<int32_t>(round_up(layer.output.outputs, TiledLayout::group_pairs));
  const int32_t slabs = TiledLayout::stage_slabs(tiling, is_lone(layer));
  TiledArguments arguments{
      .weight = map_weight(mapper_, layer, tiling),
      .x = map_rows(mapper_, layer.x, layer.rows, layer.width, tiling.rows / tiling.sharers),
      .layer = layer,
      .tiling = tiling,
      .layout = TiledLayout::of(layer, tiling, is_lone(layer), context_.shared_bytes),
      .weight_units = static_cast<int32_t>(
          ceil_div(layer.output.pairs(), TiledLayout::group_pairs * tiling.groups * tiling.sharers)),
      .row_tiles = static_cast<int32_t>(ceil_div(layer.rows, tiling.rows)),
      .steps = static_cast<int32_t>(ceil_div(layer.width, slabs * TiledLayout::slab_columns)),
      .stagger = context_.options.fixed_order ? 0 : 1};

  // As few clusters as end equally soon.
  const int64_t units = int64_t{arguments.weight_units} * arguments.row_tiles;
  const int64_t units_each =
      tiling.splits > 1 ? 1 : ceil_div(units, context_.multiprocessors / tiling.sharers);
  const int32_t cluster = tiling.sharers * tiling.splits;
  const auto blocks = static_cast<int32_t>(ceil_div(units, units_each) * cluster);

  arguments.window = arguments.layout.stages;
  if (arguments.row_tiles == 1) {
    const int32_t own_bytes = bytes_on_their_way * std::max(context_.multiprocessors / blocks, 1);
    arguments.window =
        std::min(arguments.window, own_bytes / (slabs * TiledLayout::weight_slab_bytes(tiling)));
    arguments.lookahead = plan_lookahead(later_weights, blocks);
  }
  constexpr int warpgroup_threads = 128;
  launch_kernel(
      context_, kernel_for(layer, tiling),
      {dim3(blocks), (tiling.groups + 1) * warpgroup_threads, arguments.layout.bytes, dim3(cluster)},
      arguments);
}

}  // namespace infer_dist
