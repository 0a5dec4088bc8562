cmake_minimum_required(VERSION 3.25)
project(infer_dist VERSION 0.1.0 LANGUAGES C CXX)

set(INFER_DIST_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO, ON or OFF")
option(INFER_DIST_TESTS "Define the test programs (built by the target `tests`)" ON)
option(INFER_DIST_WERROR "Treat warnings as errors" OFF)
option(INFER_DIST_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/toolchain.cmake)
include(cmake/cuda.cmake)

foreach(folder core kernels dist weights models text engine frontend launcher)
  add_subdirectory(${folder})
endforeach()

if(INFER_DIST_TESTS)
  find_package(GTest CONFIG QUIET)
  if(TARGET GTest::gmock)
    enable_testing()
    add_subdirectory(tests EXCLUDE_FROM_ALL)
  else()
    message(STATUS "GoogleTest and GoogleMock were not found: the tests are left out")
  endif()
endif()
