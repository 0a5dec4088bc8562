# `unit_tests` builds what ctest runs. `tests` adds the helper programs of the end-to-end tests and benchmarks.
add_custom_target(unit_tests)
add_custom_target(tests)
add_dependencies(tests unit_tests)

infer_dist_precompile_headers(test_headers OPTIONS -O0 HEADERS <gmock/gmock.h> LIBRARIES GTest::gmock)

# Defines build/tests/<name>, which may use GoogleTest.
function(infer_dist_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Optimising the tests' own code would cost more compile time than it saves in test time.
  target_compile_options(${name} PRIVATE -O0)
  infer_dist_compile_in_batches(${name} 32)
  infer_dist_use_precompiled_headers(${name} test_headers)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock)
endfunction()

# Defines build/tests/<name>_tests, with the arguments of infer_dist_test_program, and has ctest run it. Tests run
# in the repository's root, so fixtures' paths are relative to it.
function(infer_dist_tests name)
  infer_dist_test_program(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE GTest::gtest_main)
  # ctest runs the program as a few shards. A process for each test would spend longer on starting, above all
  # under the sanitizers, than most tests take.
  foreach(shard RANGE 3)
    add_test(NAME ${name}.${shard} COMMAND ${name}_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}.${shard} PROPERTIES
      TIMEOUT 600 ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
  endforeach()
  add_dependencies(unit_tests ${name}_tests)
endfunction()

foreach(folder core kernels dist weights models text engine frontend runtime launcher fuzz)
  add_subdirectory(${folder})
endforeach()
