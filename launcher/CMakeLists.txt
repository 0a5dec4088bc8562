find_package(CLI11 2.1 REQUIRED)

infer_dist_find_sources(sources)
list(REMOVE_ITEM sources main.cpp)
infer_dist_library(launcher ${sources})
target_link_libraries(infer_dist_launcher PUBLIC infer_dist_runtime PRIVATE CLI11::CLI11)

add_executable(infer_dist main.cpp)
set_target_properties(infer_dist PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(infer_dist PRIVATE infer_dist_launcher)
# The ranks of a job compare their build ids, and so do the runs of a reproducible job.
target_link_options(infer_dist PRIVATE LINKER:--build-id)
