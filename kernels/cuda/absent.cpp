// Takes the place of the CUDA backend in a build without the toolkit.

#include "core/error.h"
#include "kernels/cuda/cuda_backend.h"

namespace infer_dist {

DeviceSurvey survey_cuda_devices() { return {.absence = "this build has no CUDA support"}; }

std::unique_ptr<CudaBackend> make_cuda_backend(int, const KernelOptions&) {
  throw InputError("this build has no CUDA support");
}

}  // namespace infer_dist
