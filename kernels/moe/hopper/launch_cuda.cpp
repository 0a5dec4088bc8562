#include "kernels/moe/hopper/launch.h"

#include <algorithm>
#include <array>
#include <memory>

#include "core/ops/moe.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/release.h"
#include "kernels/cuda/tensor_map.h"
#include "kernels/moe/hopper/arguments.h"

namespace infer_dist::kernels {
namespace {

constexpr int32_t tile_warpgroups = 2;
constexpr int32_t tile_queue_bytes = GroupedArguments::tile_queue_stages * 16;

// A TMA map whose axes are the column, the output and the expert, so that a tile reads zeros past its
// expert's outputs.
CUtensorMap map_experts(const MatrixView& weight, cuuint64_t outputs, cuuint64_t experts) {
  const cuuint64_t row_bytes = weight.stride * size_of(weight.dtype);
  return TensorMapEncoder().map(
      weight.data,
      std::array<cuuint64_t, 4>{
          static_cast<cuuint64_t>(TensorMapEncoder::columns_of(weight.columns, weight.dtype)), outputs,
          experts, 1},
      std::array{row_bytes, outputs * row_bytes, row_bytes},
      std::array<cuuint32_t, 4>{TensorMapEncoder::box_columns, GemmSmemLayout::warpgroup_pairs, 1, 1});
}

// The arguments that depend on neither the tile's height nor the launch's row count.
GroupedArguments describe_experts(const Args<op::ExpertLinear>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  const auto outputs = static_cast<int32_t>(args.op.outputs);

  GroupedArguments arguments{};
  arguments.experts = static_cast<int32_t>(in.ends.columns);
  arguments.expert_outputs = outputs;
  arguments.routes = in.routes.as<int32_t>();
  arguments.ends = in.ends.as<int32_t>();
  arguments.weight = map_experts(in.weight, outputs, arguments.experts);
  arguments.up = map_experts(in.up ? in.up : in.weight, outputs, arguments.experts);
  FusedGemm& gemm = arguments.gemm;
  gemm = {.dtype = y.dtype,
          .width = static_cast<int32_t>(TensorMapEncoder::columns_of(in.x.columns, in.x.dtype)),
          .x = {.stride = TensorMapEncoder::columns_of(in.x.stride, in.x.dtype)},
          .epilogue = {.outputs = outputs, .y = {y.data, y.stride}, .function = args.op.function}};
  if (in.up) {
    gemm.epilogue.kind = Epilogue::Kind::gated;
    gemm.epilogue.outputs = 2 * outputs;
    gemm.epilogue.span = outputs;
  }
  if (in.x_scales) {
    gemm.scales = {in.weight_scales.as<float>(), in.x_scales.as<float>(),
                   static_cast<int32_t>(in.x_scales.columns)};
    arguments.up_scales = (in.up ? in.up_scales : in.weight_scales).as<float>();
  }
  arguments.weight_units = static_cast<int32_t>(
      ceil_div(gemm.epilogue.pairs(), GemmSmemLayout::warpgroup_pairs * tile_warpgroups));
  return arguments;
}

std::shared_ptr<TileCounter> make_tile_counter(const CudaContext& context) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, sizeof(TileCounter)), "allocating a counter for experts");
  std::shared_ptr<TileCounter> tile_counter(static_cast<TileCounter*>(memory),
                                            [](TileCounter* data) { release_cuda(cudaFree(data)); });
  check_cuda(cudaMemsetAsync(memory, 0, sizeof(TileCounter), context.stream),
             "clearing a counter for experts");
  return tile_counter;
}

// With `few`, tiles have few rows, for steps in which each expert gets few routes.
Kernel bind_height(GroupedArguments arguments, bool few, const Operand& x, Dim routes,
                   const CudaContext& context) {
  const FusedGemm& gemm = arguments.gemm;
  arguments.tiling = {tile_warpgroups,
                      few ? GroupedArguments::few_rows : GroupedArguments::many_rows(gemm.scaling())};
  arguments.layout =
      GemmSmemLayout::of(gemm, arguments.tiling, false, context.shared_bytes - tile_queue_bytes);
  arguments.steps = static_cast<int32_t>(ceil_div(
      gemm.width, GemmSmemLayout::stage_slabs(arguments.tiling, false) * GemmSmemLayout::slab_columns));
  const GroupedKernel kernel =
      (gemm.dtype == DType::bfloat16 ? find_grouped_kernel<DType::bfloat16>
                                     : find_grouped_kernel<DType::float16>)(few, gemm.scaling());
  check_cuda(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, context.shared_bytes),
             "reserving shared memory for experts");
  return [=](const Launch& launch) {
    constexpr int threads = (tile_warpgroups + 1) * 128;
    const int64_t blocks =
        std::min<int64_t>(launch.sizes.of(routes) * arguments.weight_units, context.multiprocessors);
    GroupedArguments own = arguments;
    own.gemm.x.data = launch.address(x);
    launch_kernel(context, kernel, {dim3(blocks), threads, arguments.layout.bytes + tile_queue_bytes}, own);
  };
}

}  // namespace

Kernel bind_hopper_grouped_gemm(const Binding& node, const CudaContext& context) {
  const Args<op::ExpertLinear> args = node.args<op::ExpertLinear>({});
  if (!context.is_hopper || context.options.portable_linears || args.out.y.dtype == DType::float32 ||
      args.in.ends.columns == 0)
    return {};
  const auto in = node.in<op::ExpertLinear>();
  const Dim routes = in.routes.rows();
  const std::shared_ptr<TileCounter> tile_counter = make_tile_counter(context);
  GroupedArguments arguments = describe_experts(args);
  arguments.routes_per_row = static_cast<int32_t>(routes.factor / in.x.rows().factor);
  arguments.tile_counter = tile_counter.get();
  // Up to this many routes in a step, the average expert fills at most half a tile of `few_rows` rows, so
  // most experts need only one such tile.
  const int64_t few_routes = int64_t{args.op.experts} * GroupedArguments::few_rows / 2;
  return [tile_counter, routes, few_routes, low = bind_height(arguments, true, in.x, routes, context),
          tall = bind_height(arguments, false, in.x, routes, context)](const Launch& launch) {
    (launch.sizes.of(routes) <= few_routes ? low : tall)(launch);
  };
}

}  // namespace infer_dist::kernels
