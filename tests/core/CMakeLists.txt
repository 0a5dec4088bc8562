infer_dist_find_sources(sources)
infer_dist_tests(core SOURCES ${sources}
  LIBRARIES infer_dist_dist infer_dist_kernels infer_dist_models)
