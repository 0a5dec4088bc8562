infer_dist_library(engine
  buckets.cpp
  dealer.cpp
  engine.cpp
  executor.cpp
  layout.cpp
  layout_memory.cpp
  limits.cpp
  mesh.cpp
  page_forecast.cpp
  page_pool.cpp
  prefix_cache.cpp
  rank_plan.cpp
  replica_link.cpp
  replica_messages.cpp
  scheduler.cpp
  sequence.cpp
  serve.cpp
  steering.cpp
  step.cpp
  step_cost.cpp
  step_packer.cpp
  step_profile.cpp
  typical_steps.cpp
  waiting_queue.cpp)
target_link_libraries(infer_dist_engine
  PUBLIC infer_dist_core infer_dist_kernels infer_dist_dist infer_dist_models
  PRIVATE PkgConfig::XXHASH)
