#include "kernels/attention/instances/define.cuh"

namespace infer_dist {

template AttentionKernels tensor_core_attention<Bfloat16, 64>();

}  // namespace infer_dist
