infer_dist_library(engine
  buckets.cpp
  engine.cpp
  executor.cpp
  page_forecast.cpp
  rank_plan.cpp
  scheduler.cpp
  step.cpp
  step_packer.cpp)
target_link_libraries(infer_dist_engine PUBLIC infer_dist_core infer_dist_kernels infer_dist_dist infer_dist_models)
