#include "kernels/gemm/skinny/kernel.cuh"
#include "kernels/gemm/skinny/launch.h"

namespace infer_dist::kernels {
namespace {

template <typename Shape, bool Normed = false>
void launch_skinny_shape(const FusedGemm& gemm, const CudaContext& context) {
  const SkinnyArguments arguments{gemm, static_cast<int32_t>(ceil_div(gemm.epilogue.pairs(), Shape::pairs))};
  // One block for each group lets the GPU balance the load. But where a block's start-up is costly (a fused
  // norm, or many rows of x), launch only as many as are resident at once, and give each the same number of
  // groups.
  const int64_t groups_each = Normed || Shape::rows > 8
                                  ? ceil_div(arguments.groups, Shape::blocks_per_sm * context.multiprocessors)
                                  : 1;
  const int shared_bytes = Normed ? gemm.width * sizeof(uint16_t) : 0;
  launch_kernel(context,
                gemm.dtype == DType::bfloat16 ? skinny_gemm_kernel<Bfloat16, Shape, Normed>
                                              : skinny_gemm_kernel<Float16, Shape, Normed>,
                {dim3(ceil_div(arguments.groups, groups_each)), skinny_threads, shared_bytes}, arguments);
}

}  // namespace

void launch_skinny_gemm(const FusedGemm& gemm, const CudaContext& context) {
  using FourRows = SkinnyShape<2, 1, 2, 2, 2>;
  if (gemm.norm.weight != nullptr) return launch_skinny_shape<FourRows, true>(gemm, context);
  if (gemm.rows <= 4) return launch_skinny_shape<FourRows>(gemm, context);
  if (gemm.rows <= 8) return launch_skinny_shape<SkinnyShape<1, 1, 4, 2>>(gemm, context);
  if (gemm.rows <= 16) return launch_skinny_shape<SkinnyShape<1, 2, 2, 2>>(gemm, context);
  launch_skinny_shape<SkinnyShape<2, 4, 2, 1>>(gemm, context);
}

}  // namespace infer_dist::kernels
