infer_dist_library(kernels attention/plan.cpp)
target_link_libraries(infer_dist_kernels PUBLIC infer_dist_core)
include(cpu/sources.cmake)
include(cuda/sources.cmake)
