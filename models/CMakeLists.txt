infer_dist_find_sources(sources)
infer_dist_library(models ${sources})
target_link_libraries(infer_dist_models PUBLIC infer_dist_core)
