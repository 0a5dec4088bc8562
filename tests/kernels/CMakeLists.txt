# The references and the rigs loop over large tensors, so unlike the tests they are optimised.
add_library(kernel_rigs STATIC attention/attention_rig.cpp matrix.cpp reference.cpp rig.cpp)
target_compile_options(kernel_rigs PRIVATE -O2)
target_link_libraries(kernel_rigs PUBLIC infer_dist_kernels)

infer_dist_tests(kernels
  SOURCES attention/decoder_op_test.cpp backends/backend_test.cpp backends/cuda_fusion_test.cpp
    backends/fused_kernels_test.cpp elementwise_test.cpp moe/moe_test.cpp
    float8_test.cpp gemm/linear_test.cpp norm_test.cpp attention/plan_test.cpp
    rope_test.cpp sample/sample_test.cpp sample/process_logits_test.cpp step_test.cpp gemm/tiling_test.cpp gemm/tuned_linear_test.cpp gemm/tuning_cache_test.cpp
  LIBRARIES kernel_rigs infer_dist_models nlohmann_json::nlohmann_json)
if(INFER_DIST_HAS_CUDA)
  target_sources(kernels_tests PRIVATE gemm/bench_cuda_test.cpp)
  target_link_libraries(kernels_tests PRIVATE CUDA::cudart_static)

  # bench/experts.py runs this program.
  add_executable(experts_benchmark moe/experts_benchmark.cpp)
  set_target_properties(experts_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(experts_benchmark PRIVATE kernel_rigs)
  add_dependencies(tests experts_benchmark)
endif()

add_subdirectory(attention)
