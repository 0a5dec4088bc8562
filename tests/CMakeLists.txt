include(GoogleTest)
add_custom_target(tests)

# Defines build/tests/<name>_tests. Tests run from the repository's root and name fixtures from there.
function(infer_dist_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_tests ${arg_SOURCES})
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Optimising the tests' own code costs more time than it saves.
  target_compile_options(${name}_tests PRIVATE -O0)
  infer_dist_compile_in_batches(${name}_tests 32)
  target_link_libraries(${name}_tests PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_tests
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
  add_dependencies(tests ${name}_tests)
endfunction()

foreach(folder core kernels dist weights models text engine frontend launcher fuzz)
  add_subdirectory(${folder})
endforeach()
