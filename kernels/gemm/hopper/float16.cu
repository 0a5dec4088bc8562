#include "kernels/gemm/hopper/kernel.cuh"

namespace infer_dist::kernels {

template HopperGemmKernel find_hopper_gemm_kernel<DType::float16, Scaling::none>(const GemmTiling&, bool);

}  // namespace infer_dist::kernels
