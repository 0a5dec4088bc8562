infer_dist_tests(text
  SOURCES
    chat_template_test.cpp
    incremental_decoder_test.cpp
    stop_matcher_test.cpp
    tokenizer_config_test.cpp
    tokenizer_test.cpp
    utf8_test.cpp
  LIBRARIES infer_dist_text nlohmann_json::nlohmann_json)

# For test_tokenizer.py and test_jinja.py in tests/end_to_end.
foreach(driver jinja_driver tokenizer_driver)
  add_executable(${driver} ${driver}.cpp)
  set_target_properties(${driver} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${driver} PRIVATE -O0)
  target_link_libraries(${driver} PRIVATE infer_dist_text nlohmann_json::nlohmann_json)
  add_dependencies(tests ${driver})
endforeach()
