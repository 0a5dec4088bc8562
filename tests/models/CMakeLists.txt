infer_dist_tests(models SOURCES cache_layout_test.cpp config_test.cpp decoder_test.cpp LIBRARIES infer_dist_models)
