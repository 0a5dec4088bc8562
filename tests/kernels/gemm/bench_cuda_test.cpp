#include "kernels/gemm/hopper/launch.h"
#include "kernels/gemm/ordered_cuda.h"
#include "kernels/gemm/skinny/launch.h"
#include "kernels/gemm/tuning/bench.h"
#include "tests/support/backends.h"

// Under a fixed order, cuBLASLt runs only if GemmBench finds that it gives our kernel's bits. So GemmBench
// must detect a different order of summation, even in a small GEMM.

namespace infer_dist::kernels {
namespace {

class OrderCheck : public BackendTest {
 protected:
  static CudaContext in_order() {
    CudaContext context = current_cuda_context();
    context.options.fixed_order = true;
    return context;
  }

  static FusedGemm small_layer(int32_t width) {
    constexpr int32_t outputs = 64;
    return {.dtype = GetParam().dtype,
            .rows = 9,
            .width = width,
            .weight = {.stride = width},
            .x = {.stride = width},
            .epilogue = {.outputs = outputs, .y = {.stride = outputs}}};
  }
};

TEST_P(OrderCheck, FindsSumsThatWarpsShare) {
  const CudaContext context = in_order();
  const FusedGemm gemm = small_layer(256);
  const auto bench = GemmBench::make(gemm, 0, context);
  const auto ordered = [&](const FusedGemm& trial, void*) { launch_ordered_gemm(trial, context); };
  EXPECT_TRUE(bench->agree(gemm.rows, ordered, ordered));
  EXPECT_FALSE(bench->agree(gemm.rows, ordered,
                            [&](const FusedGemm& trial, void*) { launch_skinny_gemm(trial, context); }));
}

TEST_P(OrderCheck, FindsASplitButNoOtherChangeOfTiling) {
  const CudaContext context = in_order();
  if (!context.is_hopper) GTEST_SKIP() << "the tiled kernel needs Hopper";
  const HopperGemm hopper(context);
  const FusedGemm gemm = small_layer(1024);
  const auto bench = GemmBench::make(gemm, 0, context);
  const auto candidate = [&](const GemmTiling& tiling) {
    hopper.prepare(gemm, tiling);
    return [&hopper, tiling](const FusedGemm& trial, void*) { hopper.launch(trial, tiling, {}); };
  };
  EXPECT_FALSE(bench->agree(gemm.rows, candidate({.rows = 16}), candidate({.rows = 16, .k_splits = 2})));
  for (const GemmTiling& tiling : large_tilings())
    EXPECT_TRUE(bench->agree(gemm.rows, candidate({.rows = 16}), candidate(tiling)));
}

std::vector<BackendCase> order_check_cases() {
  return {{"Cuda_bfloat16", DType::bfloat16}, {"Cuda_float16", DType::float16}};
}

INFER_DIST_TEST_ON(OrderCheck, order_check_cases());

}  // namespace
}  // namespace infer_dist::kernels
