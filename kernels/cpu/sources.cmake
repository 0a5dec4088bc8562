# The CPU backend. Paths are relative to kernels/.

target_sources(infer_dist_kernels PRIVATE
  backends/cpu_backend.cpp cpu/thread_pool.cpp
  attention/cpu/backend.cpp attention/cpu/merge.cpp attention/cpu/tiles.cpp
  elementwise/elementwise_cpu.cpp moe/grouped_gemm_cpu.cpp moe/routes_cpu.cpp float8/float8_cpu.cpp
  gemm/linear_cpu.cpp norm/norm_cpu.cpp
  rope/rope_cpu.cpp sample/sample_cpu.cpp step/step_cpu.cpp
  tensor/cpu/convolution.cpp tensor/cpu/matmul.cpp tensor/cpu/pointwise.cpp tensor/cpu/tensor_kernels.cpp)
target_link_libraries(infer_dist_kernels PRIVATE Threads::Threads)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # At -O2, GCC vectorises no loop of unknown length unless it is told to.
  target_compile_options(infer_dist_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ftree-vectorize>)
endif()
# A compiler that fused multiply and add in one version of a loop and not in another would make a row's bits
# depend on its batch.
target_compile_options(infer_dist_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)

# The inner loops for one instruction set. They name each fused multiply-add themselves.
function(infer_dist_simd_source source)
  set(level -O3)
  if(INFER_DIST_SANITIZE)
    set(level -O1)
  endif()
  target_sources(infer_dist_kernels PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES
    COMPILE_OPTIONS "${level};${ARGN}" SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
endfunction()

infer_dist_simd_source(cpu/simd_baseline.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx512_options -mavx512f -mfma -mf16c)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 warns about the undefined vectors inside its own intrinsics.
    list(APPEND avx512_options -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  infer_dist_simd_source(cpu/simd_avx2.cpp -mavx2 -mfma -mf16c)
  infer_dist_simd_source(cpu/simd_avx512.cpp ${avx512_options})
  target_sources(infer_dist_kernels PRIVATE cpu/detect_x86.cpp)
else()
  target_sources(infer_dist_kernels PRIVATE cpu/detect_portable.cpp)
endif()
