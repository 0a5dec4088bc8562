infer_dist_tests(launcher
  SOURCES ../runtime/placement/host_resources_test.cpp ../runtime/placement/layout_choice_test.cpp options_test.cpp ../runtime/placement/placement_test.cpp server_stopper_test.cpp ../runtime/config/speculative_config_test.cpp
    time_limit_test.cpp
  LIBRARIES infer_dist_launcher)

# For the end-to-end tests. They build the example again, against an installed copy.
if(INFER_DIST_LIBRARY)
  add_executable(session_user ../runtime/session_user.cpp)
  add_executable(session_example ${PROJECT_SOURCE_DIR}/examples/session.cpp)
  foreach(program session_user session_example)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${program} PRIVATE infer_dist_shared)
    add_dependencies(tests ${program})
  endforeach()
endif()
