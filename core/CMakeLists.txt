infer_dist_library(core
  backend.cpp
  dtype.cpp
  file.cpp
  format.cpp
  graph/dump.cpp
  graph/graph.cpp
  graph/ops.cpp
  passes/chain.cpp
  passes/fuse.cpp
  passes/partition.cpp
  passes/plan_memory.cpp
  passes/shard.cpp
  passes/sort.cpp
  program.cpp
  progress.cpp)
target_link_libraries(infer_dist_core PUBLIC fmt::fmt Threads::Threads)
