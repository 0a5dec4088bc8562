if(NOT INFER_DIST_HAS_CUDA)
  target_sources(infer_dist_kernels PRIVATE cuda/absent.cpp)
  return()
endif()

target_sources(infer_dist_kernels PRIVATE
  attention/attention_cuda.cu
  attention/general/attend.cu
  attention/general/queries.cu
  attention/merge_cuda.cu
  attention/hopper/cache_map_cuda.cpp
  cuda/context.cpp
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
foreach(type bfloat16 float16)
  foreach(size 64 128 256)
    target_sources(infer_dist_kernels PRIVATE attention/instances/mma_${type}_${size}.cu)
  endforeach()
  foreach(size 64 128 192 256)
    set(source attention/instances/hopper_${type}_${size}.cu)
    target_sources(infer_dist_kernels PRIVATE ${source})
    list(APPEND hopper_only_sources ${source})
  endforeach()
endforeach()
# Set last, so that it reaches every CUDA source.
function(infer_dist_choose_architectures)
  get_target_property(sources infer_dist_kernels SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  list(REMOVE_ITEM sources ${hopper_only_sources})
  set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS ${INFER_DIST_BEFORE_HOPPER_OPTIONS})
endfunction()
cmake_language(DEFER CALL infer_dist_choose_architectures)
target_link_libraries(infer_dist_kernels PRIVATE CUDA::cudart_static CUDA::cublasLt)
include(attention/cudnn/sources.cmake)
