#pragma once

#include <type_traits>

#include "kernels/cuda/elements.cuh"

// Wrappers for the sm_80 PTX instructions that have no intrinsic. Shared memory is named by 32-bit addresses.

namespace infer_dist::kernels {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Waits until `threads` threads of the block have arrived at named barrier `barrier`. __syncthreads uses
// number 0.
__device__ inline void named_barrier_sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Starts an asynchronous copy of 16 bytes to shared memory. If `read` is false it writes zeros, and does not
// touch `source`.
__device__ inline void cp_async(uint32_t destination, const void* source, bool read) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source),
               "r"(read ? 16 : 0)
               : "memory");
}

__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `Pending` of this thread's committed groups of copies are still in flight.
template <int Pending>
__device__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements as mma fragments. Lane l passes the address of row l % 8 of
// matrix l / 8.
__device__ inline void ldmatrix_x4(uint32_t (&out)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(row)
               : "memory");
}

__device__ inline void ldmatrix_x4_trans(uint32_t (&out)[4], uint32_t row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(row)
               : "memory");
}

// NOLINTBEGIN(bugprone-branch-clone): it takes any two asm statements for equal

// c[16, 8] += a[16, 16] b[16, 8] on the tensor cores. In the fragments, lane l holds columns 2 * (l % 4) and
// the next, of rows l / 4 and l / 4 + 8. For a, it also holds the two columns 8 further right.
template <typename T>
__device__ void mma_m16n8k16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<T, Bfloat16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// Rounds two floats to T, and packs them into one register.
template <typename T>
__device__ uint32_t pack_pair(float low, float high) {
  uint32_t pair = 0;
  if constexpr (std::is_same_v<T, Bfloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// NOLINTEND(bugprone-branch-clone)

__device__ inline float fast_exp2(float power) {
  float result = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
}

__device__ inline float fast_inverse(float value) {
  float result = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// The cache policy operand for a load or a copy. With `read_once`, its lines are the first that L2 evicts.
__device__ inline uint64_t l2_cache_policy(bool read_once) {
  uint64_t first = 0;
  uint64_t normal = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
  return read_once ? first : normal;
}

// Loads read-only data that is used once, such as weights, without displacing other data from L1 or L2.
__device__ inline uint4 load_streaming(const uint4* source) {
  uint4 word;
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w)
               : "l"(source), "l"(l2_cache_policy(true)));
  return word;
}

// Loads that bypass L1, for data that another block, or a kernel that is still running, may have written.
__device__ inline int32_t load_bypassing_l1(const int32_t* source) {
  int32_t value = 0;
  asm volatile("ld.global.cg.s32 %0, [%1];" : "=r"(value) : "l"(source) : "memory");
  return value;
}

__device__ inline float load_bypassing_l1(const float* source) {
  return __int_as_float(load_bypassing_l1(reinterpret_cast<const int32_t*>(source)));
}

__device__ inline float2 load_bypassing_l1(const float2* source) {
  float2 value;
  asm volatile("ld.global.cg.v2.f32 {%0, %1}, [%2];" : "=f"(value.x), "=f"(value.y) : "l"(source) : "memory");
  return value;
}

__device__ inline float4 load_bypassing_l1(const float4* source) {
  float4 value;
  asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
               : "l"(source)
               : "memory");
  return value;
}

// Stores with st.global, for pointers whose address space the compiler cannot infer.
template <typename Word>
__device__ void store_global(Word* destination, const Word& word) {
  __builtin_assume(__isGlobal(destination));
  *destination = word;
}

__device__ inline void prefetch_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

__device__ inline void prefetch_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

}  // namespace infer_dist::kernels
