infer_dist_find_sources(sources)
infer_dist_tests(engine SOURCES ${sources}
  LIBRARIES infer_dist_engine infer_dist_weights nlohmann_json::nlohmann_json)
