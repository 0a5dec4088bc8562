#include <cuda_runtime.h>
#include <fmt/format.h>

#include "kernels/backends/cuda_backend.h"
#include "kernels/gemm/cublas_library.h"

namespace infer_dist::kernels {

std::string cuda_version() {
  const size_t blas = cublas_functions().get_version();
  return fmt::format("{}.{}, cuBLASLt {}.{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
                     blas / 10000, blas / 100 % 100, blas % 100);
}

}  // namespace infer_dist::kernels
