infer_dist_tests(launcher
  SOURCES host_resources_test.cpp layout_choice_test.cpp options_test.cpp placement_test.cpp speculative_config_test.cpp
    time_limit_test.cpp
  LIBRARIES infer_dist_launcher)
