#pragma once

#include <cuda.h>

#include "kernels/cuda/ptx.cuh"

// Wrappers for the sm_90 PTX instructions that move data and synchronise: clusters, mbarriers, TMA (the
// tensor memory accelerator), fences and stmatrix. Files that use them are compiled for sm_90a only. Shared
// memory is named by 32-bit addresses; see shared_address in ptx.cuh.

namespace infer_dist::kernels {

// Maps a shared memory address to the same offset in block `block` of the cluster (distributed shared
// memory).
__device__ inline uint32_t cluster_address(uint32_t address, uint32_t block) {
  uint32_t mapped = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(block));
  return mapped;
}

// The two halves of the cluster barrier, which counts all of the cluster's threads that have not exited. The
// arrival is relaxed, which saves a fence of a microsecond or more. So it orders no memory, except for
// mbarrier initialisations that fence_mbarrier_init has released.
__device__ inline void cluster_arrive() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

__device__ inline void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// An mbarrier in shared memory. A phase completes when all the expected threads have arrived and all the
// expected bytes (the transaction count) have been written.
struct Mbarrier {
  uint32_t address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  // Arrives at this barrier's counterpart in another block of the cluster.
  __device__ void arrive_remote(uint32_t block) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster_address(address, block))
                 : "memory");
  }

  // Arrives, and makes the phase also wait for `bytes` from TMA or st.async.
  __device__ void arrive_expect_tx(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Makes the phase also wait for this thread's earlier cp_async copies. It does not count as an arrival.
  __device__ void track_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  // Arrives once this thread's earlier cp_async copies have completed.
  __device__ void arrive_after_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  // Whether the phase with this parity has completed. Does not block.
  __device__ bool test_wait(uint32_t parity) const {
    uint32_t ended = 0;
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(address), "r"(parity)
        : "memory");
    return ended != 0;
  }

  // Blocks until the phase with this parity has completed. On a new barrier, parity 1 passes at once.
  __device__ void wait(uint32_t parity) const {
    for (;;) {
      uint32_t ended = 0;
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(address), "r"(parity)
          : "memory");
      if (ended != 0) return;
    }
  }
};

// One thread's cursor into a producer-consumer pipeline: a ring of shared memory stages, each with a "full"
// and an "empty" mbarrier. A producer calls wait_empty, fills the stage and arrives at full(). A consumer
// calls wait_full, reads the stage and arrives at empty(). Both then advance. All stages start empty.
class StageRing {
 public:
  static constexpr int stage_barrier_bytes = 16;

  __device__ StageRing(uint32_t barriers, int stages) : barriers_(barriers), stages_(stages) {}

  // Initialises every stage's barriers with their arrival counts. One thread calls it.
  __device__ void init(int consumers, int producers = 1) const {
    StageRing ring = *this;
#pragma unroll 1
    do {
      ring.full().init(producers);
      ring.empty().init(consumers);
      ring.advance();
    } while (ring.stage_ != 0);
  }

  __device__ uint32_t stage() const { return stage_; }
  __device__ Mbarrier full() const { return {barriers_ + stage_ * stage_barrier_bytes}; }
  __device__ Mbarrier empty() const { return {barriers_ + stage_ * stage_barrier_bytes + 8}; }
  __device__ void wait_full() const { full().wait(parity_); }
  __device__ bool is_empty() const { return empty().test_wait(parity_ ^ 1); }
  __device__ void wait_empty() const { empty().wait(parity_ ^ 1); }

  __device__ void advance() {
    if (++stage_ < stages_) return;
    stage_ = 0;
    parity_ ^= 1;
  }

 private:
  uint32_t barriers_;
  uint32_t stages_;
  uint32_t stage_ = 0;
  uint32_t parity_ = 0;
};

// True in exactly one lane of a converged warp. Unlike `lane == 0`, it tells the compiler that only one is
// active.
__device__ inline bool elect_one() {
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

// Makes the shared memory writes that this thread has made, or waited for, visible to the async proxy,
// through which TMA and wgmma access memory.
__device__ inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Arrives at a named barrier without waiting. The other side calls named_barrier_sync.
__device__ inline void named_barrier_arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// These two move registers between warpgroups: producers give theirs up so that consumers can have more.
template <int Registers>
__device__ void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

__device__ inline void prefetch_tensor_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Starts a TMA load of one box of a 4-D tensor into shared memory. `done` counts the bytes, and `policy`
// comes from l2_cache_policy. Elements out of bounds read as zeros.
__device__ inline void tma_load(uint32_t destination, const CUtensorMap& map, const int32_t (&corner)[4],
                                Mbarrier done, uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(destination),
      "l"(&map), "r"(corner[0]), "r"(corner[1]), "r"(corner[2]), "r"(corner[3]), "r"(done.address),
      "l"(policy)
      : "memory");
}

// The same for a 2-D tensor.
__device__ inline void tma_load(uint32_t destination, const CUtensorMap& map, int32_t column, int32_t row,
                                Mbarrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(destination),
      "l"(&map), "r"(column), "r"(row), "r"(done.address)
      : "memory");
}

// Loads the box into every block of the cluster whose bit is set in `blocks`, at the same offset, and signals
// each block's own `done`.
__device__ inline void tma_load_multicast(uint32_t destination, const CUtensorMap& map, int32_t column,
                                          int32_t row, Mbarrier done, uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(destination),
      "l"(&map), "r"(column), "r"(row), "r"(done.address), "h"(blocks)
      : "memory");
}

// Prefetches a box of a 2-D tensor into L2.
__device__ inline void tma_prefetch(const CUtensorMap& map, int32_t column, int32_t row) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map), "r"(column), "r"(row)
               : "memory");
}

// Stores two 8 x 8 matrices of 16-bit elements, transposed. Lane l passes the address of row l % 8 of matrix
// l / 8.
__device__ inline void stmatrix_x2_trans(uint32_t row, uint32_t first, uint32_t second) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(first),
               "r"(second)
               : "memory");
}

// The inverse of ldmatrix_x4.
__device__ inline void stmatrix_x4(uint32_t row, const uint32_t (&matrices)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(matrices[0]), "r"(matrices[1]), "r"(matrices[2]), "r"(matrices[3])
               : "memory");
}

__device__ inline uint4 load_shared_word(uint32_t address) {
  uint4 word;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w)
               : "r"(address)
               : "memory");
  return word;
}

__device__ inline float4 load_shared_floats(uint32_t address) {
  const uint4 word = load_shared_word(address);
  return {__uint_as_float(word.x), __uint_as_float(word.y), __uint_as_float(word.z), __uint_as_float(word.w)};
}

__device__ inline float2 load_shared_pair(uint32_t address) {
  float2 pair;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(pair.x), "=f"(pair.y) : "r"(address) : "memory");
  return pair;
}

__device__ inline void store_shared(uint32_t address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

__device__ inline void store_shared(uint32_t address, const uint4& word) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(word.x), "r"(word.y),
               "r"(word.z), "r"(word.w)
               : "memory");
}

// Writes four floats to the shared memory of another block of the cluster (st.async). That block's `done`
// counts the bytes.
__device__ inline void store_async_remote(uint32_t block, uint32_t address, const float (&values)[4],
                                          Mbarrier done) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
          cluster_address(address, block)),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
      "r"(cluster_address(done.address, block))
      : "memory");
}

}  // namespace infer_dist::kernels
