infer_dist_tests(weights
  SOURCES
    convert_test.cpp
    damage_test.cpp
    formats_test.cpp
    hub_test.cpp
    loader_test.cpp
    random_weights_test.cpp
    safetensors_test.cpp
  LIBRARIES infer_dist_weights)
