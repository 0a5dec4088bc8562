infer_dist_tests(core
  SOURCES
    chain_test.cpp dtype_test.cpp
    file_test.cpp
    format_test.cpp
    fuse_test.cpp
    graph_test.cpp
    includes_test.cpp
    partition_test.cpp
    plan_memory_test.cpp
    program_test.cpp
  LIBRARIES infer_dist_dist infer_dist_kernels infer_dist_models)
