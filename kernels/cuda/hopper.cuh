#pragma once

#include <cuda.h>

#include "kernels/cuda/ptx.cuh"

// The instructions of sm_90 that move data and order it. Files that use them are compiled for sm_90a only.

namespace infer_dist {

// The same place in the shared memory of another block of the cluster.
__device__ inline uint32_t cluster_address(uint32_t address, uint32_t block) {
  uint32_t mapped = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(block));
  return mapped;
}

// A barrier of all the cluster's threads that have not ended, in two halves. It orders no
// memory but new mbarriers that were published, which saves a fence of a microsecond or more.
__device__ inline void cluster_arrive() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

__device__ inline void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// An mbarrier. Its phase ends when all its arrivals are in, and all the bytes that it was told to expect.
struct Mbarrier {
  uint32_t address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  __device__ void arrive_remote(uint32_t block) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster_address(address, block))
                 : "memory");
  }

  __device__ void arrive_expect_tx(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // The phase also waits for the copies that this thread has started with cp_async.
  __device__ void track_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  // The thread's arrival, once those copies are done.
  __device__ void arrive_after_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }

  __device__ bool test_wait(uint32_t parity) const {
    uint32_t ended = 0;
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(address), "r"(parity)
        : "memory");
    return ended != 0;
  }

  // Until the phase of this parity has ended. A new barrier acts as if one of parity 1 had.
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

// One side's place in a ring of buffers that a producer fills and consumers empty.
class StageRing {
 public:
  static constexpr int stage_barrier_bytes = 16;

  __device__ StageRing(uint32_t barriers, int stages) : barriers_(barriers), stages_(stages) {}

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

// True in one lane of a whole warp. Unlike a comparison, it tells the compiler that there is only one.
__device__ inline bool elect_one() {
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

// Shows the writes to shared memory that this thread has made or waited for to the copy engine and the tensor
// cores.
__device__ inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void named_barrier_arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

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

// Starts the copy of one box of a tensor of four axes. What lies outside the tensor becomes zeros.
__device__ inline void tma_load(uint32_t destination, const CUtensorMap& map, const int32_t (&corner)[4],
                                Mbarrier done, uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(destination),
      "l"(&map), "r"(corner[0]), "r"(corner[1]), "r"(corner[2]), "r"(corner[3]), "r"(done.address),
      "l"(policy)
      : "memory");
}

__device__ inline void tma_load(uint32_t destination, const CUtensorMap& map, int32_t column, int32_t row,
                                Mbarrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(destination),
      "l"(&map), "r"(column), "r"(row), "r"(done.address)
      : "memory");
}

// To the same place, and the same barrier, in each block of the cluster that has a bit in `blocks`.
__device__ inline void tma_load_multicast(uint32_t destination, const CUtensorMap& map, int32_t column,
                                          int32_t row, Mbarrier done, uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(destination),
      "l"(&map), "r"(column), "r"(row), "r"(done.address), "h"(blocks)
      : "memory");
}

__device__ inline void tma_prefetch(const CUtensorMap& map, int32_t column, int32_t row) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map), "r"(column), "r"(row)
               : "memory");
}

// Two matrices, each transposed on its way. Lane l names row l % 8 of matrix l / 8.
__device__ inline void stmatrix_x2_trans(uint32_t row, uint32_t first, uint32_t second) {
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(first),
               "r"(second)
               : "memory");
}

// The reverse of ldmatrix_x4.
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

// To a block of the cluster, whose barrier counts the bytes.
__device__ inline void store_async_remote(uint32_t block, uint32_t address, const float (&values)[4],
                                          Mbarrier done) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
          cluster_address(address, block)),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
      "r"(cluster_address(done.address, block))
      : "memory");
}

}  // namespace infer_dist
