#pragma once

namespace infer_dist {

// Whether kernels use programmatic dependent launch (PDL), with which one is set up while the one before it
// still runs. Only the sm_90a code waits for its predecessor; later GPUs run the compute_80 code. CUDA Graphs
// can record such a dependency from driver 12.3 on. `driver_version` is as cudaDriverGetVersion gives it.
constexpr bool supports_pdl(int compute_major, int driver_version) {
  return compute_major == 9 && driver_version >= 12030;
}

}  // namespace infer_dist
