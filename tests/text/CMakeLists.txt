infer_dist_tests(text
  SOURCES
    chat_audit_test.cpp
    chat_template_test.cpp
    chat_tokens_test.cpp
    grammar_masks_test.cpp
    grammar_schema_test.cpp
    incremental_decoder_test.cpp
    stop_matcher_test.cpp
    tokenizer_config_test.cpp
    tokenizer_test.cpp
    utf8_test.cpp
  LIBRARIES infer_dist_text nlohmann_json::nlohmann_json)

# For the tests in tests/end_to_end, and for the figures of docs/constraints.md.
foreach(program chat_driver grammar_benchmark grammar_driver jinja_driver tokenizer_driver)
  add_executable(${program} ${program}.cpp)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(program MATCHES _driver)
    target_compile_options(${program} PRIVATE -O0)
  endif()
  target_link_libraries(${program} PRIVATE infer_dist_text nlohmann_json::nlohmann_json)
  add_dependencies(tests ${program})
endforeach()
