#include "kernels/gemm/hopper/kernel.cuh"

namespace infer_dist::kernels {

template HopperGemmKernel find_hopper_gemm_kernel<DType::bfloat16, Scaling::rows>(const GemmTiling&, bool);
template HopperGemmKernel find_hopper_gemm_kernel<DType::bfloat16, Scaling::blocks>(const GemmTiling&, bool);

}  // namespace infer_dist::kernels
