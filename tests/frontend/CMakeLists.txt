infer_dist_find_sources(sources)
infer_dist_tests(frontend SOURCES ${sources}
  LIBRARIES infer_dist_frontend ZLIB::ZLIB)
