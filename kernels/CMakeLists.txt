infer_dist_library(kernels attention/decoder_op.cpp attention/dense_op.cpp
  attention/layout.cpp attention/plan.cpp attention/trace.cpp
  backends/cuda_fusion.cpp backends/cuda_fusion_groups.cpp backends/cuda_target.cpp gemm/fused/operands.cpp
  gemm/hopper/tiling.cpp gemm/tuning/cache.cpp tensor/pointwise_loop.cpp)
target_link_libraries(infer_dist_kernels PUBLIC infer_dist_core)
# In a header, so that the option rebuilds only what reads it.
configure_file(attention/trace_option.h.in ${PROJECT_BINARY_DIR}/generated/attention_trace_option.h)
target_include_directories(infer_dist_kernels PUBLIC ${PROJECT_BINARY_DIR}/generated)
include(cpu/sources.cmake)
include(cuda/sources.cmake)
include(attention/checked/sources.cmake)
