infer_dist_find_sources(sources)
list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
infer_dist_tests(text SOURCES ${sources}
  LIBRARIES infer_dist_text nlohmann_json::nlohmann_json)

# The driver lets tests/end_to_end/text compare this library with its Python counterparts.
infer_dist_find_sources(sources)
list(FILTER sources INCLUDE REGEX "_driver\\.cpp$")
infer_dist_test_program(text_driver SOURCES ${sources} LIBRARIES infer_dist_text)
add_dependencies(tests text_driver)

# This gives the figures in docs/constraints.md.
add_executable(grammar_benchmark grammar/grammar_benchmark.cpp)
set_target_properties(grammar_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(grammar_benchmark PRIVATE infer_dist_text)
add_dependencies(tests grammar_benchmark)
