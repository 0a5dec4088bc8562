infer_dist_library(core
  dtype.cpp
  file.cpp
  format.cpp
  progress.cpp)
target_link_libraries(infer_dist_core PUBLIC fmt::fmt Threads::Threads)
