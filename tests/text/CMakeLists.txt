infer_dist_find_sources(sources)
list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
infer_dist_tests(text SOURCES ${sources}
  LIBRARIES infer_dist_text nlohmann_json::nlohmann_json)

# The drivers let tests/end_to_end/text compare this library with its Python counterparts.
foreach(part chat grammar jinja tokenizer)
  infer_dist_test_program(${part}_driver SOURCES ${part}/${part}_driver.cpp LIBRARIES infer_dist_text)
  add_dependencies(tests ${part}_driver)
endforeach()

# This gives the figures in docs/constraints.md.
add_executable(grammar_benchmark grammar/grammar_benchmark.cpp)
set_target_properties(grammar_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(grammar_benchmark PRIVATE infer_dist_text)
add_dependencies(tests grammar_benchmark)
