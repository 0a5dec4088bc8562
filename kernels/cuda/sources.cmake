if(NOT INFER_DIST_HAS_CUDA)
  target_sources(infer_dist_kernels PRIVATE cuda/absent.cpp)
  return()
endif()

target_sources(infer_dist_kernels PRIVATE
  attention/attention_cuda.cu
  attention/general_cuda.cu
  attention/instances/bfloat16_128.cu
  attention/instances/bfloat16_64.cu
  attention/instances/float16_128.cu
  attention/instances/float16_64.cu
  cuda/cuda_backend.cpp
  cuda/survey.cpp
  elementwise/elementwise_cuda.cu
  linear/linear_cuda.cpp
  linear/ordered_cuda.cu
  linear/streaming_cuda.cu
  norm/norm_cuda.cu
  rotary/rotary_cuda.cu
  sample/sample_cuda.cu
  step/gather_cuda.cu
  step/step_cuda.cu)
target_link_libraries(infer_dist_kernels PRIVATE CUDA::cudart_static CUDA::cublasLt)
