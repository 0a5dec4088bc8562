#pragma once

namespace infer_dist::kernels {

// Whether to use programmatic dependent launch (PDL), which lets a kernel start while the previous one in the
// stream still runs. launch.cuh has the device side.
//
// Only the sm_90a code waits for its predecessor, so PDL is off on later GPUs, which run the compute_80 code.
// CUDA Graphs can capture such a dependency from driver 12.3 on. `driver_version` is cudaDriverGetVersion's
// number.
constexpr bool supports_pdl(int compute_major, int driver_version) {
  return compute_major == 9 && driver_version >= 12030;
}

}  // namespace infer_dist::kernels
