// The kernels of BeginStep and MapPages (core/ops/step.h). Both have one block for each sequence.

#include "core/ops/step_data.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/step/step.h"

namespace infer_dist::kernels {
namespace {

constexpr int step_threads = 128;

struct StepSequences {
  const StepCounts* counts;
  const StepSequence* sequences;
  int32_t padded_tokens;

  __device__ bool is_padding_block() const { return static_cast<int32_t>(blockIdx.x) >= counts->sequences; }

  // The whole grid writes `value` to the padding rows.
  __device__ void fill_padding(int32_t* per_token, int32_t value) const {
    const auto thread = static_cast<int32_t>(blockIdx.x * step_threads + threadIdx.x);
    for (int32_t token = counts->tokens + thread; token < padded_tokens; token += gridDim.x * step_threads)
      per_token[token] = value;
  }
};

__global__ void begin_step_kernel(StepSequences step, const int32_t* given_ids, Slot* slots, int32_t* ids,
                                  int32_t* positions, int32_t* long_context, int32_t* kv_lengths) {
  pdl_trigger_and_wait();
  step.fill_padding(ids, 0);
  step.fill_padding(positions, 0);
  step.fill_padding(long_context, 0);
  if (step.is_padding_block()) {
    if (threadIdx.x == 0) kv_lengths[blockIdx.x] = 0;
    return;
  }
  const StepSequence sequence = step.sequences[blockIdx.x];
  Slot& slot = slots[sequence.slot];
  const int32_t start = sequence.continues != 0 ? slot.length : sequence.start;
  for (int32_t i = threadIdx.x; i < sequence.token_count; i += step_threads) {
    const int32_t token = sequence.first_token + i;
    const int32_t id = given_ids[token];
    ids[token] = id == token_in_slot ? slot.token : id;
    positions[token] = start + i;
    long_context[token] = sequence.long_context;
  }
  __syncthreads();  // every thread has read the old length
  if (threadIdx.x == 0) slot.length = kv_lengths[blockIdx.x] = start + sequence.token_count;
}

__global__ void map_pages_kernel(StepSequences step, const int32_t* new_pages, op::MapPages map,
                                 Rows<int32_t> page_table, const int32_t* kv_lengths, int32_t* cache_rows) {
  pdl_trigger_and_wait();
  step.fill_padding(cache_rows, -1);
  if (step.is_padding_block()) return;
  const StepSequence sequence = step.sequences[blockIdx.x];
  int32_t* pages = page_table[sequence.slot];
  for (int32_t i = threadIdx.x; i < sequence.page_count; i += step_threads)
    pages[sequence.first_page + i] =
        new_pages[(sequence.first_new_page + i) * map.cache_groups + map.cache_group];
  __syncthreads();
  const int32_t start = kv_lengths[blockIdx.x] - sequence.token_count;
  for (int32_t i = threadIdx.x; i < sequence.token_count; i += step_threads) {
    const int32_t position = start + i;
    cache_rows[sequence.first_token + i] =
        pages[position / map.page_size] * map.page_size + position % map.page_size;
  }
}

}  // namespace

void begin_step_cuda(const CudaContext& context, const Args<op::BeginStep>& args) {
  const auto& in = args.in;
  const auto& out = args.out;
  const StepSequences step{in.counts.as<StepCounts>(), in.sequences.as<StepSequence>(),
                           static_cast<int32_t>(out.token_ids.rows)};
  launch_kernel(context, begin_step_kernel, {dim3(out.kv_lengths.rows), step_threads}, step,
                in.token_ids.as<int32_t>(), in.slots.as<Slot>(), out.token_ids.as<int32_t>(),
                out.positions.as<int32_t>(), out.long_context.as<int32_t>(), out.kv_lengths.as<int32_t>());
}

void map_pages_cuda(const CudaContext& context, const Args<op::MapPages>& args) {
  const auto& in = args.in;
  const StepSequences step{in.counts.as<StepCounts>(), in.sequences.as<StepSequence>(),
                           static_cast<int32_t>(args.out.cache_rows.rows)};
  launch_kernel(context, map_pages_kernel, {dim3(in.kv_lengths.rows), step_threads}, step,
                in.new_pages.as<int32_t>(), args.op, Rows<int32_t>(in.page_table),
                in.kv_lengths.as<int32_t>(), args.out.cache_rows.as<int32_t>());
}

}  // namespace infer_dist::kernels
