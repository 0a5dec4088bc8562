#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/sample/standing.h"
#include "kernels/sample/whole_row.h"

// A grid is rows by the blocks of a row. Those are a cluster, and each reads its slice of the row several
// times, from the caches. Nothing is sorted, and sums take an order that depends on the blocks' number alone.

namespace infer_dist {

constexpr int sample_threads = 512;
constexpr int most_blocks_of_row = 8;  // the largest cluster that every Hopper GPU takes

// Shared memory that the row's blocks wrote before it can be read after it.
__device__ inline void synchronize_row() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) {
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    return;
  }
#endif
  __syncthreads();
}

// The same shared variable in another block of the row, which must have started and not ended.
template <typename T>
__device__ T& in_block(T& own, [[maybe_unused]] unsigned block) {
#if __CUDA_ARCH__ >= 900
  if (gridDim.y > 1) return *static_cast<T*>(__cluster_map_shared_rank(&own, block));
#endif
  return own;
}

// gumbel_noise to within 1e-5, in a third of the instructions.
__device__ inline float quick_gumbel_noise(uint64_t key, int32_t token) {
  const float u = uniform_noise(noise_bits(key, token));
  const float series =
      u * (1 + u * (1.F / 2 + u * (1.F / 3 + u * (1.F / 4 + u * (1.F / 5 + u * (1.F / 6))))));
  const float direct = -__logf(1 - u);
  return -__logf(u < 0.125F ? series : direct);
}

// A `Row` (whole_row.h) that all threads of its blocks work on. They must have been synchronised once.
class CudaLogitRow {
 public:
  // `logits` are padded to whole vectors.
  __device__ CudaLogitRow(const float* logits, int32_t first_token, int32_t size)
      : logits_(logits), first_token_(first_token), size_(size) {
    const auto slice = static_cast<int32_t>((size + gridDim.y * vector - 1) / (gridDim.y * vector) * vector);
    begin_ = static_cast<int32_t>(blockIdx.y) * slice;
    end_ = min(begin_ + slice, size);
  }

  __device__ static bool leads() { return threadIdx.x == 0 && blockIdx.y == 0; }
  __device__ int32_t size() const { return size_; }
  __device__ bool holds(int32_t token) const { return token >= first_token_ && token - first_token_ < size_; }
  __device__ float logit(int32_t token) const { return logits_[token - first_token_]; }

  __device__ TokenLogit likeliest() {
    bool finite = true;
    TokenLogit best{-1, -INFINITY};
    for_each([&](int32_t token, float logit) {
      finite &= fabsf(logit) < INFINITY;
      if (logit > best.logit) best = {token, logit};
    });
    unlisted_ = standing(finite ? best.logit : NAN, best.token);
    const Standing first = reduce(unlisted_, Largest());
    return {id_of(first), value_of(first)};
  }

  // Only the warp that gave up its best looks again.
  template <typename Visit>
  __device__ void list(int32_t count, const Visit& visit) {
    for (int32_t place = 0; place < count; ++place) {
      const Standing best = reduce(unlisted_, Largest());
      visit(place, TokenLogit{id_of(best), value_of(best)});
      if (place + 1 == count || __any_sync(all_lanes, unlisted_ == best) == 0) continue;
      unlisted_ = 0;
      for_each([&](int32_t token, float logit) {
        const Standing entry = standing(logit, token);
        if (entry < best && entry > unlisted_) unlisted_ = entry;
      });
    }
  }

  // Found a byte at a time from the top.
  __device__ float kth_largest(int32_t k) const {
    constexpr int bins = 256;
    __shared__ int32_t own_counts[bins];
    __shared__ int32_t counts[bins];
    __shared__ int2 found;  // the byte, and the rank among the logits that have it
    const unsigned bin = threadIdx.x;
    uint32_t prefix = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
      if (bin < bins) own_counts[bin] = 0;
      __syncthreads();
      for_each([&](int32_t, float logit) {
        const uint32_t bits = ordered_bits(logit) >> shift;
        if (bits / bins == prefix) atomicAdd(&own_counts[bits % bins], 1);
      });
      synchronize_row();
      if (bin < bins) {
        int32_t count = 0;
        for (unsigned block = 0; block < gridDim.y; ++block) count += in_block(own_counts[bin], block);
        counts[bin] = count;
      }
      synchronize_row();
      if (bin < bins) {
        int32_t above = 0;
        for (unsigned higher = bin + 1; higher < bins; ++higher) above += counts[higher];
        if (above < k && k <= above + counts[bin]) found = {static_cast<int>(bin), k - above};
      }
      __syncthreads();
      prefix = prefix * bins + found.x;
      k = found.y;
    }
    return from_ordered_bits(prefix);
  }

  __device__ void drop_below(float least) { least_ = least; }

  __device__ float mass(float largest, float temperature) {
    const float inverse_temperature = inverse_of(temperature);
    float sum = 0;
    for_each([&](int32_t, float logit) {
      sum += logit >= least_ ? __expf((logit - largest) * inverse_temperature) : 0;
    });
    return reduce(sum, Sum());
  }

  __device__ TokenLogit winner(const Draw& draw) {
    float best_score = least_gumbel_noise;
    int32_t best_token = -1;
    for_each([&](int32_t token, float logit) {
      const float scaled = draw.scaled(logit);
      if (logit < least_ || scaled < draw.least_scaled || scaled + largest_gumbel_noise < best_score) return;
      if (const float score = scaled + quick_gumbel_noise(draw.key, token); score > best_score) {
        best_score = score;
        best_token = token;
      }
    });
    const int32_t token = id_of(reduce(standing(best_score, best_token), Largest()));
    return {token, logit(token)};
  }

  // Each block works it out for itself.
  template <typename Function>
  __device__ static Standing highest(int32_t count, const Function& function) {
    Standing best = 0;
    for (auto index = static_cast<int32_t>(threadIdx.x); index < count; index += sample_threads)
      best = Largest()(best, function(index));
    return reduce_block(best, Largest());
  }

 private:
  static constexpr int vector = 4;

  // Over this thread's share, in rising order of tokens.
  template <typename Visit>
  __device__ void for_each(const Visit& visit) const {
    constexpr int in_flight = 4;
    constexpr int pitch = sample_threads * vector;
    for (int32_t first = begin_ + threadIdx.x * vector; first < end_; first += pitch * in_flight) {
      Floats<vector> values[in_flight];
#pragma unroll
      for (int load = 0; load < in_flight; ++load) {
        if (first + load * pitch < end_) values[load] = load_floats<vector>(logits_ + first + load * pitch);
      }
#pragma unroll
      for (int i = 0; i < in_flight * vector; ++i) {
        const int32_t index = first + i / vector * pitch + i % vector;
        if (index < end_) visit(first_token_ + index, values[i / vector][i % vector]);
      }
    }
  }

  // Over all threads of the row. Zero must be neutral for `combine`.
  template <typename T, typename Combine>
  __device__ T reduce(T value, Combine combine) {
    constexpr int warps = sample_threads / warp_size;
    // Calls take turns at two buffers, so one barrier also keeps a writer from the readers before it.
    __shared__ T of_warps[2][most_blocks_of_row * warps];
    T* const buffer = of_warps[turn_ ^= 1];
    const unsigned lane = threadIdx.x % warp_size;
    value = reduce_lanes(value, combine);
    if (lane < gridDim.y) in_block(buffer[blockIdx.y * warps + threadIdx.x / warp_size], lane) = value;
    synchronize_row();
    value = T{};
    for (unsigned warp = lane; warp < gridDim.y * warps; warp += warp_size)
      value = combine(value, buffer[warp]);
    return reduce_lanes(value, combine);
  }

  const float* logits_;
  int32_t first_token_;
  int32_t size_;
  int32_t begin_;  // of this block's slice
  int32_t end_;
  float least_ = -INFINITY;
  Standing unlisted_ = 0;  // the best of this thread's share that `list` has not given yet
  int turn_ = 0;
};

}  // namespace infer_dist
