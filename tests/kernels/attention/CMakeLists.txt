# The harness loops over large tensors, so unlike the tests it is optimised.
add_library(attention_harness STATIC
  harness/array.cpp harness/case.cpp harness/draw.cpp harness/harness.cpp harness/naive.cpp
  harness/numbers.cpp harness/place.cpp harness/placement.cpp harness/scene.cpp)
target_compile_options(attention_harness PRIVATE -O2)
target_link_libraries(attention_harness PUBLIC infer_dist_kernels GTest::gtest Threads::Threads)

infer_dist_tests(attention
  SOURCES cases_test.cpp dropout_test.cpp fixed_order_test.cpp merge_test.cpp
    call_refusals_test.cpp plan_refusals_test.cpp replanning_test.cpp
    unchecked_indices_test.cpp
  LIBRARIES attention_harness)

add_executable(paged_attention_example ${PROJECT_SOURCE_DIR}/examples/paged_attention.cpp)
target_link_libraries(paged_attention_example PRIVATE infer_dist_kernels)
add_dependencies(unit_tests paged_attention_example)
add_test(NAME AttentionExample.PrintsTheMeans COMMAND paged_attention_example)
set_tests_properties(AttentionExample.PrintsTheMeans PROPERTIES PASS_REGULAR_EXPRESSION "^1 1\\.5 3 5\n$")

if(INFER_DIST_HAS_CUDNN)
  infer_dist_tests(attention_cudnn
    SOURCES cudnn_host_test.cpp cudnn_test.cpp
    LIBRARIES attention_harness infer_dist_engine)
endif()
