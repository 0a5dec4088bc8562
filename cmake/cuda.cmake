# Finds nvcc, cuBLASLt and NCCL, and sets INFER_DIST_HAS_CUDA.

set(INFER_DIST_HAS_CUDA OFF)
if(NOT INFER_DIST_CUDA)
  return()
endif()

macro(infer_dist_without_cuda reason)
  if(NOT INFER_DIST_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "INFER_DIST_CUDA is on, but ${reason}")
  endif()
  message(STATUS "Building for the CPU only: ${reason}")
endmacro()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(NVCC_PROGRAM nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT NVCC_PROGRAM)
    infer_dist_without_cuda("nvcc was not found")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${NVCC_PROGRAM})
endif()

find_package(CUDAToolkit 12.3 QUIET)
if(NOT TARGET CUDA::cublasLt)
  infer_dist_without_cuda("no CUDA Toolkit 12.3 or later with cuBLASLt was found")
  return()
endif()

if(NOT INFER_DIST_PYTHON)
  set(nccl_hints ENV NCCL_HOME ENV NCCL_ROOT ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_hints} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${nccl_hints} PATH_SUFFIXES lib lib64)
  if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
    infer_dist_without_cuda("NCCL was not found (set NCCL_HOME)")
    return()
  endif()
  add_library(NCCL::nccl UNKNOWN IMPORTED)
  set_target_properties(NCCL::nccl PROPERTIES
    IMPORTED_LOCATION ${NCCL_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR})
endif()

# CMake 3.25 cannot spell sm_90a, so the targets are given as flags. The compute_80 PTX serves later chips.
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # Debian 12's CMake does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
# The static runtime opens the driver at its first call, so the program starts where there is none.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(cuda_options -gencode=arch=compute_90a,code=sm_90a -Xcompiler=-Wall,-Wextra)
# For every source that does not need Hopper's instructions.
set(INFER_DIST_BEFORE_HOPPER_OPTIONS -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80)
if(INFER_DIST_WERROR)
  list(APPEND cuda_options --Werror=all-warnings -Xcompiler=-Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
set(INFER_DIST_HAS_CUDA ON)
