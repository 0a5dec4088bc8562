#include "kernels/moe/hopper/launch.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/release.h"
#include "kernels/cuda/tensor_map.h"
#include "kernels/moe/hopper/arguments.h"

namespace infer_dist {
namespace {

constexpr int32_t tile_warpgroups = 2;
constexpr int32_t tile_queue_bytes = GroupedArguments::tile_queue_stages * 16;

// Its axes are the column, the output and the expert, so that a tile has zeros past its expert's outputs.
CUtensorMap map_experts(const Operand& weight, cuuint64_t outputs, cuuint64_t experts) {
  const cuuint64_t row_bytes = weight.stride * size_of(weight.dtype);
  return TensorMapEncoder().map(
      weight.data,
      std::array<cuuint64_t, 4>{
          static_cast<cuuint64_t>(TensorMapEncoder::columns_of(weight.columns, weight.dtype)), outputs,
          experts, 1},
      std::array{row_bytes, outputs * row_bytes, row_bytes},
      std::array<cuuint32_t, 4>{TensorMapEncoder::box_columns, GemmSmemLayout::warpgroup_pairs, 1, 1});
}

// Without what depends on the tiling.
GroupedArguments describe_experts(const Binding& binding) {
  const op::ExpertLinear& linear = *expert_product(binding.op);
  const std::vector<Operand>& in = binding.inputs;
  const Operand& y = binding.outputs[0];
  const bool scaled = std::holds_alternative<op::ScaledExpertLinear>(binding.op);
  const size_t weight = scaled ? 4 : 3;
  const size_t up = in.size() - (scaled ? 2 : 1);
  const auto outputs = static_cast<int32_t>(linear.outputs);

  GroupedArguments arguments{};
  arguments.experts = static_cast<int32_t>(in[2].columns);
  arguments.expert_outputs = outputs;
  arguments.routes = in[1].as<int32_t>();
  arguments.ends = in[2].as<int32_t>();
  arguments.routes_per_row = static_cast<int32_t>(in[1].rows.factor / in[0].rows.factor);
  arguments.weight = map_experts(in[weight], outputs, arguments.experts);
  arguments.up = map_experts(in[up], outputs, arguments.experts);
  FusedGemm& gemm = arguments.gemm;
  gemm = {.dtype = y.dtype,
          .width = static_cast<int32_t>(TensorMapEncoder::columns_of(in[0].columns, in[0].dtype)),
          .x = {in[0].data, TensorMapEncoder::columns_of(in[0].stride, in[0].dtype)},
          .epilogue = {.outputs = outputs, .y = {y.data, y.stride}, .function = linear.activation.function}};
  if (up != weight) {
    gemm.epilogue.kind = Epilogue::Kind::gated;
    gemm.epilogue.outputs = 2 * outputs;
    gemm.epilogue.span = outputs;
  }
  if (scaled) {
    gemm.scales = {in[weight + 1].as<float>(), in[3].as<float>(), static_cast<int32_t>(in[3].columns)};
    arguments.up_scales = in[up + 1].as<float>();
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

Kernel bind_height(GroupedArguments arguments, bool few, const Operand& routes, const CudaContext& context) {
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
        std::min<int64_t>(launch.rows(routes) * arguments.weight_units, context.multiprocessors);
    launch_kernel(context, kernel, {dim3(blocks), threads, arguments.layout.bytes + tile_queue_bytes},
                  arguments);
  };
}

}  // namespace

Kernel bind_hopper_grouped_gemm(const Binding& binding, const CudaContext& context) {
  if (!context.is_hopper || context.options.portable_linears || binding.outputs[0].dtype == DType::float32)
    return {};
  const std::shared_ptr<TileCounter> tile_counter = make_tile_counter(context);
  GroupedArguments arguments = describe_experts(binding);
  arguments.tile_counter = tile_counter.get();
  const Operand routes = binding.inputs[1];
  // Up to there, most experts' routes fit one low tile.
  const int64_t few_routes = int64_t{expert_product(binding.op)->experts} * GroupedArguments::few_rows / 2;
  return [tile_counter, routes, few_routes, low = bind_height(arguments, true, routes, context),
          tall = bind_height(arguments, false, routes, context)](const Launch& launch) {
    (launch.rows(routes) <= few_routes ? low : tall)(launch);
  };
}

}  // namespace infer_dist
