#include "kernels/experts/tiled/launch.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/release.h"
#include "kernels/cuda/tensor_map.h"
#include "kernels/experts/tiled/arguments.h"

namespace infer_dist {
namespace {

constexpr int32_t tile_groups = 2;
constexpr int32_t told_bytes = GroupedArguments::told_tiles * 16;

// Its axes are the column, the output and the expert, so that a tile has zeros past its expert's outputs.
CUtensorMap map_experts(const Operand& weight, cuuint64_t outputs, cuuint64_t experts) {
  const cuuint64_t row_bytes = weight.stride * size_of(weight.dtype);
  return TensorMapper().map(
      weight.data,
      std::array<cuuint64_t, 4>{
          static_cast<cuuint64_t>(TensorMapper::columns_of(weight.columns, weight.dtype)), outputs, experts,
          1},
      std::array{row_bytes, outputs * row_bytes, row_bytes},
      std::array<cuuint32_t, 4>{TensorMapper::box_columns, TiledLayout::group_pairs, 1, 1});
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
  arguments.routes_of_row = static_cast<int32_t>(in[1].rows.factor / in[0].rows.factor);
  arguments.weight = map_experts(in[weight], outputs, arguments.experts);
  arguments.up = map_experts(in[up], outputs, arguments.experts);
  FusedLinear& layer = arguments.layer;
  layer = {.dtype = y.dtype,
           .width = static_cast<int32_t>(TensorMapper::columns_of(in[0].columns, in[0].dtype)),
           .x = {in[0].data, TensorMapper::columns_of(in[0].stride, in[0].dtype)},
           .output = {.outputs = outputs, .y = {y.data, y.stride}, .function = linear.activation.function}};
  if (up != weight) {
    layer.output.kind = LinearOutput::Kind::gated;
    layer.output.outputs = 2 * outputs;
    layer.output.span = outputs;
  }
  if (scaled) {
    layer.scales = {in[weight + 1].as<float>(), in[3].as<float>(), static_cast<int32_t>(in[3].columns)};
    arguments.up_scales = in[up + 1].as<float>();
  }
  arguments.weight_units =
      static_cast<int32_t>(ceil_div(layer.output.pairs(), TiledLayout::group_pairs * tile_groups));
  return arguments;
}

std::shared_ptr<TileDealing> make_dealing(const CudaContext& context) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, sizeof(TileDealing)), "allocating a counter for experts");
  std::shared_ptr<TileDealing> dealing(static_cast<TileDealing*>(memory),
                                       [](TileDealing* data) { release_cuda(cudaFree(data)); });
  check_cuda(cudaMemsetAsync(memory, 0, sizeof(TileDealing), context.stream),
             "clearing a counter for experts");
  return dealing;
}

Kernel bind_height(GroupedArguments arguments, bool few, const Operand& routes, const CudaContext& context) {
  const FusedLinear& layer = arguments.layer;
  arguments.tiling = {tile_groups,
                      few ? GroupedArguments::few_rows : GroupedArguments::many_rows(layer.scaling())};
  arguments.layout = TiledLayout::of(layer, arguments.tiling, false, context.shared_bytes - told_bytes);
  arguments.steps = static_cast<int32_t>(
      ceil_div(layer.width, TiledLayout::stage_slabs(arguments.tiling, false) * TiledLayout::slab_columns));
  const GroupedKernel kernel =
      (layer.dtype == DType::bfloat16 ? find_grouped_kernel<DType::bfloat16>
                                      : find_grouped_kernel<DType::float16>)(few, layer.scaling());
  check_cuda(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                                  cudaFuncAttributeMaxDynamicSharedMemorySize, context.shared_bytes),
             "reserving shared memory for experts");
  return [=](const Launch& launch) {
    constexpr int threads = (tile_groups + 1) * 128;
    const int64_t blocks =
        std::min<int64_t>(launch.rows(routes) * arguments.weight_units, context.multiprocessors);
    launch_kernel(context, kernel, {dim3(blocks), threads, arguments.layout.bytes + told_bytes}, arguments);
  };
}

}  // namespace

Kernel bind_tiled_experts(const Binding& binding, const CudaContext& context) {
  if (!context.is_hopper || context.options.portable_linears || binding.outputs[0].dtype == DType::float32)
    return {};
  const std::shared_ptr<TileDealing> dealing = make_dealing(context);
  GroupedArguments arguments = describe_experts(binding);
  arguments.dealing = dealing.get();
  const Operand routes = binding.inputs[1];
  // Up to there, most experts' routes fit one low tile.
  const int64_t few_routes = int64_t{expert_product(binding.op)->experts} * GroupedArguments::few_rows / 2;
  return [dealing, routes, few_routes, low = bind_height(arguments, true, routes, context),
          tall = bind_height(arguments, false, routes, context)](const Launch& launch) {
    (launch.rows(routes) <= few_routes ? low : tall)(launch);
  };
}

}  // namespace infer_dist
