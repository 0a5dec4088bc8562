#pragma once

#include <numbers>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/sample/argmax_key.h"
#include "kernels/sample/whole_row.h"

// The GPU's `Row` (see whole_row.h). The grid is [rows, blocks per row], and a row's blocks form a cluster.
// Each block makes several passes over its slice of the logits, which stay in the caches. Nothing is sorted,
// and the order of a sum depends only on the number of blocks.

namespace infer_dist::kernels {

constexpr int sample_threads = 512;
constexpr int max_blocks_per_row = 8;  // the largest portable cluster size

// Waits until the row's other blocks have started, after which their shared memory may be accessed.
__device__ inline void wait_for_row_blocks() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
#endif
}

// A barrier for all of the row's threads, which also orders their writes to shared memory.
__device__ inline void synchronize_row() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) {
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
}

// The same shared variable in another block of the row. That block must have started and not yet exited.
template <typename T>
__device__ T& in_row_block(T& own, [[maybe_unused]] unsigned block) {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) return *static_cast<T*>(__cluster_map_shared_rank(&own, block));
#endif
  return own;
}

// -ln(value), for a value that is not subnormal.
__device__ inline float minus_log(float value) {
  float result = 0;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result * -std::numbers::ln2_v<float>;
}

// Approximates gumbel_noise to within 1e-5, in half the instructions and without a branch.
__device__ inline float quick_gumbel_noise(uint64_t key, int32_t token) {
  const float u = uniform_noise(noise_bits(key, token));
  const float series =
      u * (1 + u * (1.F / 2 + u * (1.F / 3 + u * (1.F / 4 + u * (1.F / 5 + u * (1.F / 6))))));
  const float direct = minus_log(1 - u);
  return minus_log(u < 0.125F ? series : direct);
}

// Every thread of the row's blocks must make the same calls, after wait_for_row_blocks.
class CudaLogitRow {
 public:
  // `logits` must be padded to a multiple of four.
  __device__ CudaLogitRow(const float* logits, int32_t first_token, int32_t size)
      : logits_(logits), first_token_(first_token), size_(size) {
    const auto slice = static_cast<int32_t>((size + gridDim.y * pitch - 1) / (gridDim.y * pitch) * pitch);
    const int32_t begin = static_cast<int32_t>(blockIdx.y) * slice;
    first_ = begin + static_cast<int32_t>(threadIdx.x) * vector;
    end_ = min(begin + slice, size);
  }

  __device__ static bool is_leader() { return threadIdx.x == 0 && blockIdx.y == 0; }
  __device__ int32_t size() const { return size_; }
  __device__ bool holds(int32_t token) const { return token >= first_token_ && token - first_token_ < size_; }
  __device__ float logit(int32_t token) const { return logits_[token - first_token_]; }

  __device__ TokenLogit likeliest() {
    bool finite = true;
    TokenLogit best{-1, -INFINITY};
    for_each(-INFINITY, [&](int32_t token, float logit) {
      finite &= fabsf(logit) < INFINITY || token - first_token_ >= end_;
      if (logit > best.logit) best = {token, logit};
    });
    unlisted_ = argmax_key(finite ? best.logit : NAN, best.token);
    const ArgmaxKey first = reduce(unlisted_, Maximum());
    return {id_of(first), value_of(first)};
  }

  // Finds the top tokens by repeated argmax. Each thread keeps its best token not yet listed in `unlisted_`.
  // When a thread's token wins, its whole warp rescans that thread's logits for the next best.
  template <typename Visit>
  __device__ void list(int32_t count, const Visit& visit) {
    const auto lane = static_cast<int32_t>(threadIdx.x % warp_size);
    for (int32_t place = 0; place < count; ++place) {
      const ArgmaxKey best = reduce(unlisted_, Maximum());
      visit(place, TokenLogit{id_of(best), value_of(best)});
      const unsigned winning_lanes = __ballot_sync(all_lanes, unlisted_ == best);
      if (place + 1 == count || winning_lanes == 0) continue;
      ArgmaxKey next = 0;
      const int32_t share = first_ + (__ffs(winning_lanes) - 1 - lane) * vector;
      for (int32_t index = share + lane * pitch; index < end_; index += warp_size * pitch) {
        const Floats<vector> values = load(index);
#pragma unroll
        for (int i = 0; i < vector; ++i) {
          const ArgmaxKey entry = argmax_key(values[i], first_token_ + index + i);
          if (entry < best && entry > next) next = entry;
        }
      }
      next = warp_reduce(next, Maximum());
      if (unlisted_ == best) unlisted_ = next;
    }
  }

  // Radix select, one byte at a time from the most significant.
  __device__ float kth_largest(int32_t k) const {
    constexpr int bins = 256;
    __shared__ int32_t own_counts[bins];
    __shared__ int32_t counts[bins];
    __shared__ int2 found;  // the chosen byte, and k among the logits that have it
    const unsigned bin = threadIdx.x;
    uint32_t prefix = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
      if (bin < bins) own_counts[bin] = 0;
      __syncthreads();
      for_each(from_ordered_bits(prefix * bins << shift), [&](int32_t, float logit) {
        const uint32_t bits = ordered_bits(logit) >> shift;
        if (bits / bins == prefix) atomicAdd(&own_counts[bits % bins], 1);
      });
      synchronize_row();
      if (bin < bins) {
        int32_t count = 0;
        for (unsigned block = 0; block < gridDim.y; ++block) count += in_row_block(own_counts[bin], block);
        counts[bin] = count;
      }
      synchronize_row();
      if (bin < bins) {
        int32_t above = 0;
#pragma unroll 16
        for (unsigned other = 0; other < bins; ++other) above += other > bin ? counts[other] : 0;
        if (above < k && k <= above + counts[bin]) found = {static_cast<int>(bin), k - above};
      }
      __syncthreads();
      prefix = prefix * bins + found.x;
      k = found.y;
    }
    return from_ordered_bits(prefix);
  }

  __device__ int32_t count_from(float least) {
    int32_t count = 0;
    for_each(least, [&](int32_t, float logit) { count += logit >= least ? 1 : 0; });
    return reduce(count, Sum());
  }

  __device__ void drop_below(float least) { least_ = least; }

  __device__ float mass(float largest, float temperature) {
    const float scale = inverse_of(temperature) * std::numbers::log2e_v<float>;
    float sum = 0;
    for_each(least_, [&](int32_t, float logit) {
      const float weight = fast_exp2((logit - largest) * scale);
      sum += logit >= least_ ? weight : 0;
    });
    return reduce(sum, Sum());
  }

  __device__ TokenLogit winner(const Draw& draw) {
    float best_score = least_gumbel_noise;
    int32_t best_token = -1;
    // Logits below this bound cannot win, or are dropped by min-p. The 1 is a margin for rounding.
    const float lowest_scaled = fmaxf(draw.least_scaled, least_gumbel_noise - largest_gumbel_noise) - 1;
    for_each(fmaxf(least_, __fadd_rd(draw.largest, lowest_scaled / draw.inverse_temperature)),
             [&](int32_t token, float logit) {
               const float scaled = draw.scaled(logit);
               const float score = scaled + quick_gumbel_noise(draw.key, token);
               const bool wins = (logit >= least_) & (scaled >= draw.least_scaled) & (score > best_score);
               best_score = wins ? score : best_score;
               best_token = wins ? token : best_token;
             });
    const int32_t token = id_of(reduce(argmax_key(best_score, best_token), Maximum()));
    return {token, logit(token)};
  }

  // Every block computes the whole result, so this needs no cluster barrier.
  template <typename Function>
  __device__ static ArgmaxKey max_key(int32_t count, const Function& function) {
    ArgmaxKey best = 0;
    for (auto index = static_cast<int32_t>(threadIdx.x); index < count; index += sample_threads)
      best = Maximum()(best, function(index));
    return block_reduce(best, Maximum());
  }

 private:
  static constexpr int vector = 4;
  static constexpr int pitch = sample_threads * vector;  // distance between a thread's vectors

  // Padding past the slice's end reads as minus infinity.
  __device__ Floats<vector> load(int32_t index) const {
    Floats<vector> values = load_floats<vector>(logits_ + index);
#pragma unroll
    for (int i = 1; i < vector; ++i) values[i] = index + i < end_ ? values[i] : -INFINITY;
    return values;
  }

  // Visits this thread's logits in rising order of token id. It skips vectors that lie wholly below `least`,
  // so `visit` may still see some lower logits.
  template <typename Visit>
  __device__ void for_each(float least, const Visit& visit) const {
    constexpr int in_flight = 4;
    const auto visit_vector = [&](int32_t index, const Floats<vector>& values) {
      if (fmaxf(fmaxf(values[0], values[1]), fmaxf(values[2], values[3])) < least) return;
#pragma unroll
      for (int i = 0; i < vector; ++i) visit(first_token_ + index + i, values[i]);
    };
    int32_t index = first_;
    for (; index + (in_flight - 1) * pitch + vector <= end_; index += in_flight * pitch) {
      Floats<vector> values[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) values[i] = load_floats<vector>(logits_ + index + i * pitch);
#pragma unroll
      for (int i = 0; i < in_flight; ++i) visit_vector(index + i * pitch, values[i]);
    }
    for (; index < end_; index += pitch) visit_vector(index, load(index));
  }

  // Reduces over all threads of the row. Zero must be an identity of `combine`.
  template <typename T, typename Combine>
  __device__ T reduce(T value, Combine combine) {
    constexpr int warps = sample_threads / warp_size;
    // Calls alternate between two buffers, so that a fast thread's next call cannot overwrite values that a
    // slow thread is still reading. One barrier per call is then enough.
    __shared__ T per_warp[2][max_blocks_per_row * warps];
    T* const buffer = per_warp[buffer_index_ ^= 1];
    const unsigned lane = threadIdx.x % warp_size;
    value = warp_reduce(value, combine);
    if (lane < gridDim.y) in_row_block(buffer[blockIdx.y * warps + threadIdx.x / warp_size], lane) = value;
    synchronize_row();
    value = T{};
    for (unsigned warp = lane; warp < gridDim.y * warps; warp += warp_size)
      value = combine(value, buffer[warp]);
    return warp_reduce(value, combine);
  }

  const float* logits_;
  int32_t first_token_;
  int32_t size_;
  int32_t first_;  // index of this thread's first logit
  int32_t end_;    // end of this block's slice
  float least_ = -INFINITY;
  ArgmaxKey unlisted_ = 0;  // this thread's best token that `list` has not yet visited
  int buffer_index_ = 0;
};

}  // namespace infer_dist::kernels
