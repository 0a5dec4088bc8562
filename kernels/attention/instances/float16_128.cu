#include "kernels/attention/instances/define.cuh"

namespace infer_dist {

template AttentionKernels tensor_core_attention<Float16, 128>();

}  // namespace infer_dist
