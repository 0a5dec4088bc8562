// Turns the uploaded step and the slots into what the layers read.

#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"

namespace infer_dist {
namespace {

constexpr int step_threads = 128;

__device__ void fill_padding(int32_t* per_token, int32_t value, const StepView& step, int32_t padded_tokens) {
  const auto thread = static_cast<int32_t>(blockIdx.x * step_threads + threadIdx.x);
  for (int32_t token = step.counts->tokens + thread; token < padded_tokens;
       token += gridDim.x * step_threads) {
    per_token[token] = value;
  }
}

// A block for each sequence.
__global__ void begin_step_kernel(StepView step, int32_t padded_tokens, Slot* slots, int32_t* ids,
                                  int32_t* positions, int32_t* kv_lengths) {
  pdl_trigger_and_wait();
  fill_padding(ids, 0, step, padded_tokens);
  fill_padding(positions, 0, step, padded_tokens);
  if (static_cast<int32_t>(blockIdx.x) >= step.counts->sequences) {
    if (threadIdx.x == 0) kv_lengths[blockIdx.x] = 0;
    return;
  }
  const StepSequence sequence = step.sequences[blockIdx.x];
  Slot& slot = slots[sequence.slot];
  const int32_t start = sequence.continues != 0 ? slot.length : sequence.start;
  for (int32_t i = threadIdx.x; i < sequence.token_count; i += step_threads) {
    const int32_t id = step.token_ids[sequence.first_token + i];
    ids[sequence.first_token + i] = id == token_in_slot ? slot.token : id;
    positions[sequence.first_token + i] = start + i;
  }
  __syncthreads();  // all have read the old length
  if (threadIdx.x == 0) slot.length = kv_lengths[blockIdx.x] = start + sequence.token_count;
}

// A block for each sequence.
__global__ void map_pages_kernel(StepView step, int32_t padded_tokens, op::MapPages map,
                                 Rows<int32_t> page_table, const int32_t* kv_lengths, int32_t* cache_rows) {
  pdl_trigger_and_wait();
  fill_padding(cache_rows, -1, step, padded_tokens);
  if (static_cast<int32_t>(blockIdx.x) >= step.counts->sequences) return;
  const StepSequence sequence = step.sequences[blockIdx.x];
  int32_t* pages = page_table[sequence.slot];
  for (int32_t i = threadIdx.x; i < sequence.page_count; i += step_threads) {
    pages[sequence.first_page + i] =
        step.new_pages[(sequence.first_new_page + i) * map.cache_groups + map.cache_group];
  }
  __syncthreads();
  const int32_t start = kv_lengths[blockIdx.x] - sequence.token_count;
  for (int32_t i = threadIdx.x; i < sequence.token_count; i += step_threads) {
    const int32_t position = start + i;
    cache_rows[sequence.first_token + i] =
        pages[position / map.page_size] * map.page_size + position % map.page_size;
  }
}

}  // namespace

Kernel bind_cuda(const op::BeginStep&, const Binding& binding, const CudaContext& context) {
  return [context, slots = binding.inputs[0], out = binding.outputs](const Launch& launch) {
    launch_kernel(context, begin_step_kernel, {dim3(launch.bucket.sequences), step_threads}, launch.step,
                  launch.bucket.tokens, slots.as<Slot>(), out[0].as<int32_t>(), out[1].as<int32_t>(),
                  out[2].as<int32_t>());
  };
}

Kernel bind_cuda(const op::MapPages& map, const Binding& binding, const CudaContext& context) {
  return [context, map, in = binding.inputs, cache_rows = binding.outputs[1]](const Launch& launch) {
    launch_kernel(context, map_pages_kernel, {dim3(launch.bucket.sequences), step_threads}, launch.step,
                  launch.bucket.tokens, map, Rows<int32_t>(in[0]), in[1].as<int32_t>(),
                  cache_rows.as<int32_t>());
  };
}

}  // namespace infer_dist
