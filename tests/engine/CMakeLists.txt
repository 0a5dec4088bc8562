infer_dist_tests(engine
  SOURCES
    buckets_test.cpp
    engine_rig.cpp
    engine_test.cpp
    executor_test.cpp
    hand_made_model.cpp
    layout_test.cpp
    page_forecast_test.cpp
    prefix_cache_test.cpp
    prefix_engine_test.cpp
    prefix_scheduling_test.cpp
    profile_test.cpp
    rank_plan_test.cpp
    scheduler_test.cpp
    transformers_test.cpp
  LIBRARIES infer_dist_engine infer_dist_weights nlohmann_json::nlohmann_json)
