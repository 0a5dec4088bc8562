// A block for each row, which it reads several times and never sorts. Sums take a fixed order.

#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/sample/keyed_random.h"

namespace infer_dist {
namespace {

constexpr int sample_threads = 1024;

// Unsigned integers in the order of the floats.
__device__ uint32_t ordered_bits(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);  // the sum makes -0 positive
  return bits ^ (static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000);
}

__device__ float from_ordered_bits(uint32_t bits) {
  return __uint_as_float((bits & 0x80000000) != 0 ? bits ^ 0x80000000 : ~bits);
}

// A value and its token. The largest candidate has the largest value and, among those, the lowest id.
using Candidate = unsigned long long;

__device__ Candidate candidate(float value, int32_t token) {
  return Candidate{ordered_bits(value)} << 32 | ~static_cast<uint32_t>(token);
}
__device__ int32_t token_of(Candidate entry) { return static_cast<int32_t>(~static_cast<uint32_t>(entry)); }
__device__ float value_of(Candidate entry) { return from_ordered_bits(entry >> 32); }

struct LogitRow {
  const float* logits;  // padded to whole vectors
  int32_t vocabulary;

  // Over this thread's share, in rising order of tokens.
  template <typename Visit>
  __device__ void for_each(const Visit& visit) const {
    constexpr int vector = 4;
    constexpr int in_flight = 4;
    constexpr int pitch = sample_threads * vector;
    for (int32_t first = threadIdx.x * vector; first < vocabulary; first += pitch * in_flight) {
      Floats<vector> values[in_flight];
#pragma unroll
      for (int load = 0; load < in_flight; ++load) {
        if (first + load * pitch < vocabulary)
          values[load] = load_floats<vector>(logits + first + load * pitch);
      }
#pragma unroll
      for (int i = 0; i < in_flight * vector; ++i) {
        const int32_t token = first + i / vector * pitch + i % vector;
        if (token < vocabulary) visit(token, values[i / vector][i % vector]);
      }
    }
  }

  // The sum of exp((logit - largest) / temperature) over the logits that `counts`.
  template <typename Counts>
  __device__ float mass(float largest, float inverse_temperature, const Counts& counts) const {
    float sum = 0;
    for_each([&](int32_t, float logit) {
      sum += counts(logit) ? __expf((logit - largest) * inverse_temperature) : 0;
    });
    return reduce_block(sum, Sum());
  }
};

// The k-th largest logit, found a byte at a time from the top.
__device__ float kth_largest(const LogitRow& row, int32_t k) {
  constexpr int bins = 256;
  __shared__ int32_t counts[bins];
  __shared__ int2 found;  // the byte, and the rank among the logits that have it
  uint32_t prefix = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    if (threadIdx.x < bins) counts[threadIdx.x] = 0;
    __syncthreads();
    row.for_each([&](int32_t, float logit) {
      const uint32_t bits = ordered_bits(logit) >> shift;
      if (bits / bins == prefix) atomicAdd(&counts[bits % bins], 1);
    });
    __syncthreads();
    if (threadIdx.x < bins) {
      int32_t above = 0;
      for (unsigned bin = threadIdx.x + 1; bin < bins; ++bin) above += counts[bin];
      if (above < k && k <= above + counts[threadIdx.x]) found = {static_cast<int>(threadIdx.x), k - above};
    }
    __syncthreads();
    prefix = prefix * bins + found.x;
    k = found.y;
  }
  return from_ordered_bits(prefix);
}

// Top-p needs no threshold: a winner outside the nucleus rules out itself and all that are no more likely,
// and the draw is repeated with the same noise. That ends with the winner among the nucleus.
__device__ int32_t draw(const LogitRow& row, const SamplingParams& sampling, float largest, uint64_t key) {
  const float inverse_temperature = fminf(1 / sampling.temperature, 1e30F);
  float least =
      sampling.top_k > 0 && sampling.top_k < row.vocabulary ? kth_largest(row, sampling.top_k) : -INFINITY;
  const bool nucleus = sampling.top_p < 1;
  const float allowed_mass = nucleus ? sampling.top_p * row.mass(largest, inverse_temperature,
                                                                 [&](float logit) { return logit >= least; })
                                     : 0;
  const float least_score = logf(sampling.min_p);

  while (true) {
    float best_score = -3;  // the noise is never this low, so neither is the most likely token's score
    Candidate best = 0;
    row.for_each([&](int32_t token, float logit) {
      const float scaled = (logit - largest) * inverse_temperature;
      if (logit < least || scaled < least_score || scaled + largest_gumbel_noise < best_score) return;
      const float score = scaled + gumbel_noise(key, token);
      if (score > best_score) {
        best_score = score;
        best = candidate(score, token);
      }
    });
    const int32_t winner = token_of(reduce_block(best, Largest()));
    const float won = row.logits[winner];
    if (!nucleus || won == largest ||
        row.mass(largest, inverse_temperature, [&](float logit) { return logit > won; }) < allowed_mass) {
      return winner;
    }
    least = nextafterf(won, INFINITY);
  }
}

// `mine` is the best of this thread's share. Only the warp that gave up its best looks again.
__device__ void list_top(const LogitRow& row, Candidate mine, int32_t count, float largest, float log_mass,
                         TokenLogprob* top) {
  for (int32_t rank = 0; rank < count; ++rank) {
    const Candidate best = reduce_block(mine, Largest());
    if (threadIdx.x == 0) top[rank] = {token_of(best), value_of(best) - largest - log_mass};
    if (rank + 1 == count || __any_sync(all_lanes, mine == best) == 0) continue;
    mine = 0;
    row.for_each([&](int32_t token, float logit) {
      const Candidate entry = candidate(logit, token);
      if (entry < best && entry > mine) mine = entry;
    });
  }
}

__global__ void __launch_bounds__(sample_threads)
    sample_kernel(StepView step, Rows<float> logits, int32_t vocabulary, const int32_t* positions,
                  Slot* slots, RowResult* results) {
  await_earlier_kernels();
  if (static_cast<int32_t>(blockIdx.x) >= step.counts->sampled_rows) return;
  const StepRow request = step.rows[blockIdx.x];
  const LogitRow row{logits[blockIdx.x], vocabulary};
  RowResult& result = results[blockIdx.x];

  bool finite = true;
  float my_largest = -INFINITY;
  int32_t my_token = -1;
  row.for_each([&](int32_t token, float logit) {
    finite &= fabsf(logit) < INFINITY;
    if (logit > my_largest) {
      my_largest = logit;
      my_token = token;
    }
  });
  const Candidate mine = my_token >= 0 ? candidate(my_largest, my_token) : 0;
  const Candidate best = reduce_block(mine, Largest());
  const float largest = value_of(best);

  TokenLogprob chosen{RowResult::non_finite, 0};
  if (__syncthreads_and(finite) != 0) {
    if (request.scored_token >= 0) {
      chosen.token = request.scored_token;
    } else if (request.sampling.temperature == 0) {
      chosen.token = token_of(best);
    } else {
      chosen.token = draw(row, request.sampling, largest,
                          draw_key(request.sampling.seed, positions[request.token_index]));
    }
    if (request.top_logprobs >= 0) {
      const float log_mass = logf(row.mass(largest, 1, [](float) { return true; }));
      chosen.logprob = row.logits[chosen.token] - largest - log_mass;
      list_top(row, mine, min(request.top_logprobs, vocabulary), largest, log_mass, result.top);
    }
  }
  if (threadIdx.x != 0) return;
  result.chosen = chosen;
  if (request.scored_token < 0) slots[request.slot].token = max(chosen.token, 0);
}

}  // namespace

Kernel bind_cuda(const op::Sample& sample, const Binding& binding, const CudaContext& context) {
  return [context, sample, in = binding.inputs, results = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, sample_kernel, {dim3(launch.bucket.logit_rows), sample_threads}, launch.step,
                  Rows<float>(in[0]), sample.vocabulary, in[1].as<int32_t>(), in[2].as<Slot>(),
                  results.as<RowResult>());
  };
}

}  // namespace infer_dist
