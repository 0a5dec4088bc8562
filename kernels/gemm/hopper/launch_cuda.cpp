#include "kernels/gemm/hopper/launch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cuda/launch.h"

namespace infer_dist::kernels {
namespace {

// Weight bytes in flight per SM: enough to saturate the memory. More would only queue, ahead of the small
// loads on the step's critical path.
constexpr int32_t max_bytes_in_flight = 64 << 10;

bool is_gemv(const FusedGemm& gemm) {
  if (gemm.is_scaled()) return gemm.scales.x == nullptr;
  return gemm.rows == 1 && gemm.width <= max_gemv_k;
}

template <DType Type>
HopperGemmKernel kernel_of_type(const FusedGemm& gemm, const GemmTiling& tiling) {
  using enum Scaling;
  const auto find = gemm.scaling() == none   ? find_hopper_gemm_kernel<Type, none>
                    : gemm.scaling() == rows ? find_hopper_gemm_kernel<Type, rows>
                                             : find_hopper_gemm_kernel<Type, blocks>;
  return find(tiling, is_gemv(gemm));
}

HopperGemmKernel kernel_for(const FusedGemm& gemm, const GemmTiling& tiling) {
  return (gemm.dtype == DType::bfloat16 ? kernel_of_type<DType::bfloat16>
                                        : kernel_of_type<DType::float16>)(gemm, tiling);
}

// One box is one slab of a tile. Where a tile's weight rows are contiguous, the map is in effect 2-D.
// Otherwise the two outputs of a pair are `span` rows apart, and the axes are (column, row within a run of
// 32, first or second of the pair, run).
CUtensorMap map_weight(const TensorMapEncoder& encoder, const FusedGemm& gemm, const GemmTiling& tiling) {
  const cuuint32_t warpgroups = tiling.warpgroups;
  constexpr cuuint32_t run = GemmSmemLayout::warpgroup_pairs;
  const cuuint64_t width = gemm.width;
  const cuuint64_t outputs = gemm.epilogue.outputs;
  const cuuint64_t span = gemm.epilogue.span;
  const cuuint64_t row_bytes = gemm.weight.stride * sizeof(uint16_t);
  const std::array strides{row_bytes, span * row_bytes, run * row_bytes};
  using Shape = std::array<cuuint64_t, 4>;
  using Box = std::array<cuuint32_t, 4>;
  if (span == run || tiling.halved) {
    return encoder.map(gemm.weight.data, Shape{width, outputs, 1, 1}, strides,
                       Box{TensorMapEncoder::box_columns, tiling.halved ? run : 2 * run * warpgroups, 1, 1});
  }
  return encoder.map(gemm.weight.data, Shape{width, run, 2, (outputs - span) / run}, strides,
                     Box{TensorMapEncoder::box_columns, run, 2, warpgroups});
}

CUtensorMap map_rows(const TensorMapEncoder& encoder, const GemmMatrix& matrix, cuuint64_t rows,
                     cuuint64_t width, cuuint32_t box_rows) {
  const cuuint64_t strides[] = {matrix.stride * sizeof(uint16_t)};
  return encoder.map(matrix.data, std::array{width, rows}, strides,
                     std::array{TensorMapEncoder::box_columns, box_rows});
}

}  // namespace

GemmSmemLayout GemmSmemLayout::of(const FusedGemm& gemm, const GemmTiling& tiling, bool gemv,
                                  int32_t shared_bytes) {
  const int32_t slabs = stage_slabs(tiling, gemv);
  const int32_t weight_stage = slabs * weight_slab_bytes(tiling);
  const int32_t overrun = tiling.halved ? weight_slab_bytes(tiling) : 0;
  const int32_t x_stage = gemv ? 0 : slabs * tiling.rows * slab_row_bytes;
  // A GEMV's row needs padding: the last stage may extend past it, and wgmma reads most of a slab beyond
  // that.
  const auto gemv_row_bytes = static_cast<int32_t>(gemv ? (ceil_div(gemm.width, slab_columns) + slabs + 1) *
                                                              slab_row_bytes * (gemm.is_scaled() ? 2 : 1)
                                                        : 0);
  const int64_t row_scales = gemm.scaling() == Scaling::blocks ? 2 : gemm.is_scaled() ? 1 : 0;
  const auto x_scales = static_cast<int32_t>(
      round_up(row_scales * tiling.warpgroups * tiling.rows * int64_t{sizeof(float)}, slab_row_bytes));
  const int32_t staging = tiling.warpgroups * std::min(tiling.rows, most_staged_rows) * slab_row_bytes;

  GemmSmemLayout layout{
      .stages = (shared_bytes - overrun - gemv_row_bytes - x_scales - staging - single_barrier_bytes) /
                (weight_stage + x_stage + stage_barrier_bytes)};
  layout.x = layout.stages * weight_stage + overrun;
  layout.x_scales = layout.x + layout.stages * x_stage + gemv_row_bytes;
  layout.staging = layout.x_scales + x_scales;
  layout.barriers = layout.staging + staging;
  layout.bytes = layout.barriers + single_barrier_bytes + layout.stages * stage_barrier_bytes;
  return layout;
}

void HopperGemm::prepare(FusedGemm gemm, GemmTiling tiling) const {
  check_cuda(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel_for(gemm, tiling)),
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, context_.shared_bytes),
             "reserving shared memory for a linear layer");
  if (tiling.halved) prepare(gemm, {tiling.warpgroups, tiling.rows});
  if (gemm.rows == 1 && gemm.scaling() == Scaling::rows && std::exchange(gemm.scales.x, nullptr) != nullptr)
    prepare(gemm, tiling);
}

// Picks the first later weight that is too large for the stages of all SMs. A smaller one gains nothing,
// since its own blocks load all of it during their PDL wait. Only one strip in four is prefetched, so that
// the later GEMM keeps the memory busy while it reads those strips from L2.
WeightPrefetch HopperGemm::plan_weight_prefetch(std::span<const MatrixView> later_weights,
                                                int32_t blocks) const {
  constexpr int32_t box_bytes = WeightPrefetch::box_rows * WeightPrefetch::box_columns * sizeof(uint16_t);
  constexpr int32_t bytes_a_cycle = 1600;  // about the memory's bandwidth, shared by all blocks
  const auto weight = std::ranges::find_if(later_weights, [&](const MatrixView& later) {
    return later.rows * later.columns * size_of(later.dtype) >
           int64_t{context_.multiprocessors} * context_.shared_bytes;
  });
  if (weight == later_weights.end()) return {};
  const auto skipped = static_cast<int32_t>(weight - later_weights.begin());
  return {.weight =
              map_rows(encoder_, {weight->data, TensorMapEncoder::columns_of(weight->stride, weight->dtype)},
                       weight->rows, TensorMapEncoder::columns_of(weight->columns, weight->dtype),
                       WeightPrefetch::box_rows),
          // Two GEMMs in a row may prefetch this weight. Their boxes add up to about what L2 retains.
          .boxes = skipped == 0 ? 32 : 6,
          .pause = blocks * box_bytes / bytes_a_cycle,
          .row_boxes = static_cast<int32_t>(ceil_div(weight->rows, WeightPrefetch::box_rows)),
          // GEMMs that prefetch the same weight take different strips.
          .first_column = skipped * WeightPrefetch::box_columns,
          .pitch = 4 * WeightPrefetch::box_columns,
          .width = static_cast<int32_t>(TensorMapEncoder::columns_of(weight->columns, weight->dtype))};
}

void HopperGemm::launch(FusedGemm gemm, GemmTiling tiling, std::span<const MatrixView> later_weights) const {
  if (gemm.epilogue.needs_pairs()) tiling.halved = false;
  // A halved tile computes only the first output of each pair. A span of at least N puts the second output of
  // each pair past N, where the epilogue does not store it.
  if (tiling.halved)
    gemm.epilogue.span =
        static_cast<int32_t>(round_up(gemm.epilogue.outputs, GemmSmemLayout::warpgroup_pairs));
  const int32_t slabs = GemmSmemLayout::stage_slabs(tiling, is_gemv(gemm));
  HopperGemmArguments arguments{
      .weight = map_weight(encoder_, gemm, tiling),
      .x = map_rows(encoder_, gemm.x, gemm.rows, gemm.width, tiling.rows / tiling.multicast_blocks),
      .gemm = gemm,
      .tiling = tiling,
      .layout = GemmSmemLayout::of(gemm, tiling, is_gemv(gemm), context_.shared_bytes),
      .weight_units = static_cast<int32_t>(
          ceil_div(gemm.epilogue.pairs(),
                   GemmSmemLayout::warpgroup_pairs * tiling.warpgroups * tiling.multicast_blocks)),
      .row_tiles = static_cast<int32_t>(ceil_div(gemm.rows, tiling.rows)),
      .steps = static_cast<int32_t>(ceil_div(gemm.width, slabs * GemmSmemLayout::slab_columns)),
      .stagger = context_.options.fixed_order ? 0 : 1};

  // Find how many waves the tiles would take on all SMs, and launch the fewest clusters that finish in as
  // many.
  const int64_t units = int64_t{arguments.weight_units} * arguments.row_tiles;
  const int64_t units_each =
      tiling.k_splits > 1 ? 1 : ceil_div(units, context_.multiprocessors / tiling.multicast_blocks);
  const int32_t cluster = tiling.multicast_blocks * tiling.k_splits;
  const auto blocks = static_cast<int32_t>(ceil_div(units, units_each) * cluster);

  arguments.max_in_flight = arguments.layout.stages;
  if (arguments.row_tiles == 1) {
    const int32_t own_bytes = max_bytes_in_flight * std::max(context_.multiprocessors / blocks, 1);
    arguments.max_in_flight =
        std::min(arguments.max_in_flight, own_bytes / (slabs * GemmSmemLayout::weight_slab_bytes(tiling)));
    arguments.weight_prefetch = plan_weight_prefetch(later_weights, blocks);
  }
  constexpr int warpgroup_threads = 128;
  launch_kernel(
      context_, kernel_for(gemm, tiling),
      {dim3(blocks), (tiling.warpgroups + 1) * warpgroup_threads, arguments.layout.bytes, dim3(cluster)},
      arguments);
}

}  // namespace infer_dist::kernels
