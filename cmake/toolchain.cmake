# Compiler settings, the packages that every build needs, and the functions that the folders' CMakeLists.txt call.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# -O3 is slow to compile and pays off only in the SIMD kernels, which set it for their own files.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# A unity build uses precompiled headers, with which ccache keeps nothing.
find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT CMAKE_UNITY_BUILD)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

# The code uses designated initialisers and leaves the other fields at their defaults, so that warning is off.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ that cannot happen.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_UNITY_BUILD)
  # GCC spends a tenth of a large file's time on collecting its garbage. This lets it use 1 GiB before it starts.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:--param=ggc-min-heapsize=1048576>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Clang warns about a deprecated function that libstdc++ 12 calls inside std::stable_sort.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-deprecated-declarations>)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 18)
    # From 18 on, Clang mangles one of fmt 9's templates differently from the GCC that built libfmt.
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fclang-abi-compat=17>)
  endif()
endif()
if(INFER_DIST_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(INFER_DIST_FUZZ)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=fuzzer-no-link;-O1;-gline-tables-only>")
endif()
if(INFER_DIST_SANITIZE OR INFER_DIST_FUZZ)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all;-D_GLIBCXX_ASSERTIONS>")
  add_link_options(-fsanitize=address,undefined)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # A section for each global lets the linker drop unused ones, but costs a twentieth of the compile time.
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize-address-globals-dead-stripping>)
  endif()
endif()

find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)

# Defines the static library infer_dist_<folder>.
function(infer_dist_library folder)
  add_library(infer_dist_${folder} STATIC ${ARGN})
  target_include_directories(infer_dist_${folder} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  # The objects also go into the shared library and the Python module, so they must be position-independent.
  # GCC then inlines no exported function, unless it is told that none will be interposed.
  set_target_properties(infer_dist_${folder} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(infer_dist_${folder} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
endfunction()

# Makes a unity build of the target, with `size` files in each batch, because most of a small file's compile time
# goes on headers. CMAKE_UNITY_BUILD, if set, takes precedence.
function(infer_dist_compile_in_batches target size)
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${size})
  endif()
endfunction()

# Sets `variable` to the .cpp files in the current folder and below it. The build notices new ones by itself.
function(infer_dist_find_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()
