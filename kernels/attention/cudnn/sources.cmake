if(NOT INFER_DIST_HAS_CUDNN)
  target_sources(infer_dist_kernels PRIVATE attention/cudnn/absent.cpp tensor/cuda/cudnn_absent.cpp)
  return()
endif()

set(cudnn_callers attention/cudnn/backend.cpp attention/cudnn/fused.cpp attention/cudnn/graph.cpp
  attention/cudnn/library.cpp tensor/cuda/cudnn_convolution.cpp)
target_sources(infer_dist_kernels PRIVATE
  ${cudnn_callers} attention/cudnn/arrangement.cpp attention/cudnn/coverage.cpp attention/cudnn/lists.cu)
# On these files alone, so that finding cuDNN rebuilds no other.
set_source_files_properties(${cudnn_callers} PROPERTIES
  INCLUDE_DIRECTORIES ${CUDNN_INCLUDE_DIR} COMPILE_DEFINITIONS INFER_DIST_CUDNN_FOLDER="${CUDNN_FOLDER}")
