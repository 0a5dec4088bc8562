infer_dist_tests(text
  SOURCES
    incremental_decoder_test.cpp
    stop_matcher_test.cpp
    tokenizer_test.cpp
    utf8_test.cpp
  LIBRARIES infer_dist_text nlohmann_json::nlohmann_json)

# For tests/end_to_end/test_tokenizer.py.
add_executable(tokenizer_driver tokenizer_driver.cpp)
set_target_properties(tokenizer_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(tokenizer_driver PRIVATE -O0)
target_link_libraries(tokenizer_driver PRIVATE infer_dist_text nlohmann_json::nlohmann_json)
add_dependencies(tests tokenizer_driver)
