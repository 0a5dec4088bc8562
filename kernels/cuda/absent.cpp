// Takes the place of the CUDA backend in a build without the toolkit.

#include "core/base/error.h"
#include "kernels/attention/attention_cuda.h"
#include "kernels/attention/checked/platform.h"
#include "kernels/attention/merge.h"
#include "kernels/backends/cuda_backend.h"

namespace infer_dist::kernels {
namespace {

constexpr const char* no_cuda_support = "this build has no CUDA support";

}  // namespace

DeviceSurvey survey_cuda_devices() { return {.absence = no_cuda_support}; }

void start_cuda_device(int) { throw InputError("{}", no_cuda_support); }

std::unique_ptr<CudaBackend> make_cuda_backend(int, const KernelOptions&,
                                               const std::optional<std::filesystem::path>&) {
  throw InputError("{}", no_cuda_support);
}

std::unique_ptr<AttentionKernels> make_cuda_attention(const AttentionSpec&, const AttentionOptions&) {
  throw InputError("{}", no_cuda_support);
}

void merge_on_gpu(const MergeTensors&, void*) { throw InputError("{}", no_cuda_support); }

std::unique_ptr<AttentionPlatform> make_cuda_platform(int) {
  throw InputError("device is a GPU, but this build has no CUDA support");
}

std::string cuda_version() { return "none"; }

}  // namespace infer_dist::kernels
