set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

infer_dist_library(dist
  agreement.cpp failure_detector.cpp heartbeat_channel.cpp host_reduce.cpp mailboxes.cpp mesh.cpp mpi_group.cpp
  progress_monitor.cpp self_test.cpp shared_mpi.cpp thread_group.cpp watchdog.cpp watched_backend.cpp window.cpp
  world.cpp)
target_link_libraries(infer_dist_dist PUBLIC infer_dist_core PRIVATE MPI::MPI_CXX)
if(INFER_DIST_HAS_CUDA)
  target_sources(infer_dist_dist PRIVATE nccl_group.cpp)
  target_link_libraries(infer_dist_dist PRIVATE NCCL::nccl CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  target_sources(infer_dist_dist PRIVATE nccl_absent.cpp)
endif()
