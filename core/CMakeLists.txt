infer_dist_library(core
  backend.cpp
  dtype.cpp
  file.cpp
  format.cpp
  graph/add_sampling.cpp
  graph/dump.cpp
  graph/graph.cpp
  graph/ops.cpp
  passes/chain.cpp
  passes/fuse.cpp
  passes/isolate.cpp
  passes/partition.cpp
  passes/plan_memory.cpp
  passes/quantize.cpp
  passes/shard.cpp
  passes/sort.cpp
  program.cpp
  progress.cpp)
target_link_libraries(infer_dist_core PUBLIC fmt::fmt Threads::Threads)

if(INFER_DIST_HAS_CUDA)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(INFER_DIST_HAS_CUDA AND NVTX_INCLUDE_DIR)
  target_sources(infer_dist_core PRIVATE nvtx_range.cpp)
  set_property(SOURCE nvtx_range.cpp PROPERTY COMPILE_OPTIONS -idirafter ${NVTX_INCLUDE_DIR})
  target_link_libraries(infer_dist_core PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(infer_dist_core PRIVATE nvtx_absent.cpp)
endif()
