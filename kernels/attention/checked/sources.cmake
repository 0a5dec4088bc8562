# The checked interface. Paths are relative to kernels/.

target_sources(infer_dist_kernels PRIVATE
  attention/attention.cpp attention/batch.cpp attention/checked/argument.cpp attention/checked/calls.cpp
  attention/checked/needs.cpp attention/checked/settings.cpp attention/checked/platform_cpu.cpp
  attention/checked/step.cpp)
if(INFER_DIST_HAS_CUDA)
  target_sources(infer_dist_kernels PRIVATE attention/checked/platform_cuda.cpp)
endif()
