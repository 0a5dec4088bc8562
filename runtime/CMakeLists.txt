find_package(CLI11 2.1 REQUIRED)

infer_dist_find_sources(sources)
list(REMOVE_ITEM sources session.cpp)  # it belongs to the shared library; see cmake/library.cmake
infer_dist_library(runtime ${sources})
target_compile_definitions(infer_dist_runtime PRIVATE INFER_DIST_VERSION="${PROJECT_VERSION}")
target_link_libraries(infer_dist_runtime
  PUBLIC infer_dist_engine infer_dist_frontend infer_dist_weights
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
