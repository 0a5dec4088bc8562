infer_dist_find_sources(sources)
infer_dist_tests(launcher SOURCES ${sources} LIBRARIES infer_dist_launcher)
