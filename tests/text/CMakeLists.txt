infer_dist_find_sources(sources)
list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
infer_dist_tests(text SOURCES ${sources}
  LIBRARIES infer_dist_text nlohmann_json::nlohmann_json)

# The drivers let tests/end_to_end/text compare this library with its Python counterparts. The benchmark gives
# the figures in docs/constraints.md.
foreach(source chat/chat_driver grammar/grammar_benchmark grammar/grammar_driver jinja/jinja_driver
               tokenizer/tokenizer_driver)
  get_filename_component(program ${source} NAME)
  add_executable(${program} ${source}.cpp)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(program MATCHES _driver)
    target_compile_options(${program} PRIVATE -O0)
  endif()
  target_link_libraries(${program} PRIVATE infer_dist_text nlohmann_json::nlohmann_json)
  add_dependencies(tests ${program})
endforeach()
