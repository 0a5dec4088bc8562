infer_dist_find_sources(sources)
infer_dist_tests(models SOURCES ${sources}
  LIBRARIES infer_dist_models)
