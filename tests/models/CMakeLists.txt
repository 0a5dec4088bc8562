infer_dist_tests(models SOURCES config_test.cpp decoder_test.cpp LIBRARIES infer_dist_models)
