set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

infer_dist_library(dist agreement.cpp host_reduce.cpp thread_group.cpp window.cpp world.cpp)
target_sources(infer_dist_dist PRIVATE
  lifeline.cpp mailboxes.cpp mpi_group.cpp self_test.cpp verdict.cpp vital_signs.cpp watchdog.cpp watched_backend.cpp)
target_link_libraries(infer_dist_dist PUBLIC infer_dist_core PRIVATE MPI::MPI_CXX)
if(INFER_DIST_HAS_CUDA)
  target_sources(infer_dist_dist PRIVATE nccl_group.cpp)
  target_link_libraries(infer_dist_dist PRIVATE NCCL::nccl CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  target_sources(infer_dist_dist PRIVATE nccl_absent.cpp)
endif()
