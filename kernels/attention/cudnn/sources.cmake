target_sources(infer_dist_kernels PRIVATE attention/cudnn/absent.cpp)
