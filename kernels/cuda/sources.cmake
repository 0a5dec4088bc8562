if(NOT INFER_DIST_HAS_CUDA)
  target_sources(infer_dist_kernels PRIVATE cuda/absent.cpp)
  return()
endif()

target_sources(infer_dist_kernels PRIVATE
  attention/attention_cuda.cu
  attention/general/attend.cu
  attention/general/merge.cu
  attention/general/queries.cu
  attention/hopper/kv_tensor_map_cuda.cpp
  backends/cuda_backend.cpp
  backends/cuda_kernels.cpp
  cuda/clock.cu
  cuda/context.cpp
  cuda/survey.cpp
  cuda/tensor_map.cpp
  cuda/version.cpp
  elementwise/elementwise_cuda.cu
  moe/grouped_gemm_cuda.cu
  moe/gemv_cuda.cu
  moe/hopper/launch_cuda.cpp
  moe/routes_cuda.cu
  float8/gemm_cuda.cu
  float8/quantize_cuda.cu
  gemm/cublas_gemm_cuda.cpp
  gemm/cublas_library_cuda.cpp
  gemm/linear_cuda.cpp
  gemm/ordered_cuda.cu
  gemm/planner_cuda.cpp
  gemm/skinny/launch.cu
  gemm/hopper/launch_cuda.cpp
  gemm/tuning/bench.cu
  norm/grouped_norm_cuda.cu
  norm/norm_cuda.cu
  rope/rope_cuda.cu
  sample/sample_cuda.cu
  sample/process_logits_cuda.cu
  step/gather_cuda.cu
  step/step_cuda.cu
  tensor/cuda/binder.cpp
  tensor/cuda/matmul.cpp
  tensor/cuda/normalize.cu
  tensor/cuda/pointwise.cu
  tensor/cuda/shared_kernels.cu)
# cuBLASLt is opened with dlopen, so --as-needed drops the link to it. Naming it here still puts its folder into
# the RPATH, where dlopen looks.
target_link_libraries(infer_dist_kernels PRIVATE CUDA::cudart_static CUDA::cublasLt ${CMAKE_DL_LIBS})
target_link_options(infer_dist_kernels INTERFACE LINKER:--as-needed)
include(attention/cudnn/sources.cmake)
foreach(type bfloat16 float16 float8)
  foreach(size 64 128 256)
    target_sources(infer_dist_kernels PRIVATE attention/instances/mma_${type}_${size}.cu)
  endforeach()
endforeach()

# The sources above are compiled for every GPU, and those below for Hopper alone.
get_target_property(portable_sources infer_dist_kernels SOURCES)
list(FILTER portable_sources INCLUDE REGEX "\\.cu$")
set_property(SOURCE ${portable_sources} APPEND PROPERTY COMPILE_OPTIONS ${INFER_DIST_BEFORE_HOPPER_OPTIONS})

foreach(type bfloat16 float16)
  target_sources(infer_dist_kernels PRIVATE
    moe/hopper/${type}.cu gemm/hopper/${type}.cu gemm/hopper/scaled_${type}.cu)
endforeach()
foreach(size 64 128 256)
  target_sources(infer_dist_kernels PRIVATE attention/instances/hopper_float8_${size}.cu)
endforeach()
foreach(size 64 128 192 256)
  target_sources(infer_dist_kernels PRIVATE
    attention/instances/hopper_bfloat16_${size}.cu attention/instances/hopper_float16_${size}.cu)
endforeach()
