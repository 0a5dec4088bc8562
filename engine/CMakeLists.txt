infer_dist_find_sources(sources)
infer_dist_library(engine ${sources})
target_link_libraries(infer_dist_engine
  PUBLIC infer_dist_core infer_dist_kernels infer_dist_dist infer_dist_models
  PRIVATE PkgConfig::XXHASH)
