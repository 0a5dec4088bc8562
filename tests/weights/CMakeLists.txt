infer_dist_find_sources(sources)
infer_dist_tests(weights SOURCES ${sources}
  LIBRARIES infer_dist_weights)
