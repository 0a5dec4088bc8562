find_package(CLI11 2.1 REQUIRED)

infer_dist_library(launcher
  api_key_guard.cpp
  ../runtime/placement/arithmetic.cpp
  bench_command.cpp
  ../runtime/build_id.cpp
  convert_command.cpp
  crash_signals.cpp
  failure.cpp
  ../runtime/placement/host_resources.cpp
  job_command.cpp
  job_stopper.cpp
  ../runtime/placement/layout_choice.cpp
  ../runtime/model_files.cpp
  ../runtime/model_text.cpp
  options.cpp
  ../runtime/placement/placement.cpp
  plan_command.cpp
  profile_table.cpp
  ../runtime/rank.cpp
  ../runtime/rank_drafts.cpp
  ../runtime/bootstrap.cpp
  serve_command.cpp
  server_stopper.cpp
  ../runtime/config/speculative_config.cpp
  stop_signals.cpp
  time_limit.cpp
  user_streams.cpp
  ../runtime/version.cpp)
target_compile_definitions(infer_dist_launcher PRIVATE INFER_DIST_VERSION="${PROJECT_VERSION}")
target_link_libraries(infer_dist_launcher
  PUBLIC infer_dist_engine infer_dist_frontend infer_dist_weights
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(infer_dist main.cpp)
set_target_properties(infer_dist PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(infer_dist PRIVATE infer_dist_launcher)
# Ranks compare it, and so do the runs of a reproducible job.
target_link_options(infer_dist PRIVATE LINKER:--build-id)
