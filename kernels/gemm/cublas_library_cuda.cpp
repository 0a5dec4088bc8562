#include "kernels/gemm/cublas_library.h"

#include "kernels/cuda/find_function.h"

namespace infer_dist::kernels {
namespace {

CublasFunctions load_cublas() {
  // The library is never closed, since it runs code at process exit.
  void* library = dlopen(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR).c_str(), RTLD_LAZY);
  if (library == nullptr)
    throw InputError("cannot load cuBLASLt ({}): add its folder to LD_LIBRARY_PATH", dlerror());
  CublasFunctions functions;
  find_function(library, "cublasLtGetVersion", functions.get_version);
  find_function(library, "cublasLtGetStatusString", functions.get_status_string);
  find_function(library, "cublasLtCreate", functions.create);
  find_function(library, "cublasLtDestroy", functions.destroy);
  find_function(library, "cublasLtMatrixLayoutInit_internal", functions.matrix_layout_init);
  find_function(library, "cublasLtMatrixLayoutSetAttribute", functions.matrix_layout_set_attribute);
  find_function(library, "cublasLtMatmulDescInit_internal", functions.matmul_desc_init);
  find_function(library, "cublasLtMatmulDescSetAttribute", functions.matmul_desc_set_attribute);
  find_function(library, "cublasLtMatmulPreferenceInit_internal", functions.matmul_preference_init);
  find_function(library, "cublasLtMatmulPreferenceSetAttribute", functions.matmul_preference_set_attribute);
  find_function(library, "cublasLtMatmulAlgoGetHeuristic", functions.matmul_algo_get_heuristic);
  find_function(library, "cublasLtMatmul", functions.matmul);
  return functions;
}

}  // namespace

const CublasFunctions& cublas_functions() {
  static const CublasFunctions functions = load_cublas();
  return functions;
}

}  // namespace infer_dist::kernels
