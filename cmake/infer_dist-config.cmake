# Defines the target infer_dist::infer_dist.
include(${CMAKE_CURRENT_LIST_DIR}/infer_dist-targets.cmake)
