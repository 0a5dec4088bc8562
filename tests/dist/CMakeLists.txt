infer_dist_tests(dist
  SOURCES conformance.cpp mesh_test.cpp thread_group_test.cpp watchdog_test.cpp window_test.cpp
  LIBRARIES infer_dist_dist infer_dist_kernels)

# The conformance suite again, over MPI and NCCL. All ranks must run each test together, so ctest runs the suite
# as a whole under mpirun.
infer_dist_test_program(mpi_tests SOURCES conformance.cpp mpi_test.cpp
  LIBRARIES infer_dist_dist infer_dist_kernels)
add_dependencies(unit_tests mpi_tests)

find_program(MPIRUN_PROGRAM mpirun)
set(three_ranks ${MPIRUN_PROGRAM} --oversubscribe -np 3 $<TARGET_FILE:mpi_tests>)
add_test(NAME Conformance.Mpi COMMAND ${three_ranks} --gtest_filter=-*Cuda*)
add_test(NAME Conformance.Cuda_Nccl COMMAND ${three_ranks} --gtest_filter=*Cuda*)
# Leak detection is off because Open MPI leaks.
set_tests_properties(Conformance.Mpi Conformance.Cuda_Nccl PROPERTIES TIMEOUT 300
  ENVIRONMENT "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;ASAN_OPTIONS=detect_leaks=0")
set_tests_properties(Conformance.Cuda_Nccl PROPERTIES SKIP_REGULAR_EXPRESSION "there is no GPU")
