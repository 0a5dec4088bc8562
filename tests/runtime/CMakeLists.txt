infer_dist_find_sources(sources)
list(REMOVE_ITEM sources communicator_test.cpp session_user.cpp)
infer_dist_tests(runtime SOURCES ${sources} LIBRARIES infer_dist_runtime)

# Every rank runs every test of this program, so ctest runs it as a whole under mpirun.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
infer_dist_test_program(runtime_mpi_tests SOURCES communicator_test.cpp LIBRARIES infer_dist_runtime MPI::MPI_CXX)
add_dependencies(unit_tests runtime_mpi_tests)

find_program(MPIRUN_PROGRAM mpirun)
set(three_ranks ${MPIRUN_PROGRAM} --oversubscribe -np 3 $<TARGET_FILE:runtime_mpi_tests>)
add_test(NAME Runtime.Mpi COMMAND ${three_ranks} --gtest_filter=-*EndsTheJob)
add_test(NAME Runtime.MpiFailure COMMAND ${three_ranks} --gtest_filter=*EndsTheJob)
set_tests_properties(Runtime.MpiFailure PROPERTIES
  PASS_REGULAR_EXPRESSION "error: rank 0 on [^ ]+: a lost device" FAIL_REGULAR_EXPRESSION ": Failure")
# Leak detection is off because Open MPI leaks.
set_tests_properties(Runtime.Mpi Runtime.MpiFailure PROPERTIES TIMEOUT 300 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  ENVIRONMENT "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;ASAN_OPTIONS=detect_leaks=0")

# For the end-to-end tests. They build the example again, against an installed copy.
if(INFER_DIST_LIBRARY)
  add_executable(session_user session_user.cpp)
  add_executable(session_example ${PROJECT_SOURCE_DIR}/examples/session.cpp)
  foreach(program session_user session_example)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${program} PRIVATE infer_dist_shared)
    add_dependencies(tests ${program})
  endforeach()
endif()
