#pragma once

#include <cublasLt.h>

namespace infer_dist::kernels {

// The functions of cuBLASLt that we call. Those named `_internal` are what cublasLt.h's inline `Init`
// functions call, with the descriptor's size as the second argument.
struct CublasFunctions {
  decltype(&cublasLtGetVersion) get_version = nullptr;
  decltype(&cublasLtGetStatusString) get_status_string = nullptr;
  decltype(&cublasLtCreate) create = nullptr;
  decltype(&cublasLtDestroy) destroy = nullptr;
  decltype(&cublasLtMatrixLayoutInit_internal) matrix_layout_init = nullptr;
  decltype(&cublasLtMatrixLayoutSetAttribute) matrix_layout_set_attribute = nullptr;
  decltype(&cublasLtMatmulDescInit_internal) matmul_desc_init = nullptr;
  decltype(&cublasLtMatmulDescSetAttribute) matmul_desc_set_attribute = nullptr;
  decltype(&cublasLtMatmulPreferenceInit_internal) matmul_preference_init = nullptr;
  decltype(&cublasLtMatmulPreferenceSetAttribute) matmul_preference_set_attribute = nullptr;
  decltype(&cublasLtMatmulAlgoGetHeuristic) matmul_algo_get_heuristic = nullptr;
  decltype(&cublasLtMatmul) matmul = nullptr;
};

// Loads cuBLASLt at the first call, and throws an InputError if it is missing. Its initialisers take 0.15 s
// and 100 MB, which a process that uses no GPU would otherwise pay at every start.
const CublasFunctions& cublas_functions();

}  // namespace infer_dist::kernels
