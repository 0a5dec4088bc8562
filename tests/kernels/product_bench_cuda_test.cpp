#include "kernels/linear/ordered_cuda.h"
#include "kernels/linear/streaming/launch.h"
#include "kernels/linear/tiled/launch.h"
#include "kernels/linear/tuning/bench.h"
#include "tests/support/backends.h"

// The check that admits cuBLASLt to a fixed order has to tell orders apart, even on a small product.

namespace infer_dist {
namespace {

class OrderCheck : public BackendTest {
 protected:
  static CudaContext in_order() {
    CudaContext context = current_cuda_context();
    context.options.fixed_order = true;
    return context;
  }

  static FusedLinear small_layer(int32_t width) {
    constexpr int32_t outputs = 64;
    return {.dtype = GetParam().dtype,
            .rows = 9,
            .width = width,
            .weight = {.stride = width},
            .x = {.stride = width},
            .output = {.outputs = outputs, .y = {.stride = outputs}}};
  }
};

TEST_P(OrderCheck, FindsSumsThatWarpsShare) {
  const CudaContext context = in_order();
  const FusedLinear layer = small_layer(256);
  const auto bench = ProductBench::make(layer, 0, context);
  const auto ordered = [&](const FusedLinear& trial, void*) { launch_ordered(trial, context); };
  EXPECT_TRUE(bench->agree(layer.rows, ordered, ordered));
  EXPECT_FALSE(bench->agree(layer.rows, ordered,
                            [&](const FusedLinear& trial, void*) { launch_streaming(trial, context); }));
}

TEST_P(OrderCheck, FindsASplitButNoOtherChangeOfTiling) {
  const CudaContext context = in_order();
  if (!context.is_hopper) GTEST_SKIP() << "the tiled kernel needs Hopper";
  const TiledLinears tiled(context);
  const FusedLinear layer = small_layer(1024);
  const auto bench = ProductBench::make(layer, 0, context);
  const auto way = [&](const LinearTiling& tiling) {
    tiled.prepare(layer, tiling);
    return [&tiled, tiling](const FusedLinear& trial, void*) { tiled.launch(trial, tiling, {}); };
  };
  EXPECT_FALSE(bench->agree(layer.rows, way({.rows = 16}), way({.rows = 16, .splits = 2})));
  for (const LinearTiling& tiling : wide_tilings())
    EXPECT_TRUE(bench->agree(layer.rows, way({.rows = 16}), way(tiling)));
}

std::vector<BackendCase> order_check_cases() {
  return {{"Cuda_bfloat16", DType::bfloat16}, {"Cuda_float16", DType::float16}};
}

INFER_DIST_TEST_ON(OrderCheck, order_check_cases());

}  // namespace
}  // namespace infer_dist
