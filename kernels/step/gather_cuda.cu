// The ops that only move rows. They copy 16 bytes at a time, whatever the element type.

#include "kernels/cuda/binders.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"

namespace infer_dist {
namespace {

constexpr int gather_threads = 256;

Rows<uint4> as_words(const Operand& operand) {
  Rows<uint4> rows(operand);
  rows.stride = operand.stride * size_of(operand.dtype) / int64_t{sizeof(uint4)};
  return rows;
}

int32_t words_in_row(const Operand& operand) {
  return static_cast<int32_t>(operand.columns * size_of(operand.dtype) / int64_t{sizeof(uint4)});
}

// Blocks are rows by runs of words.
LaunchShape over_words(int64_t rows, int32_t words) {
  return {dim3(rows, ceil_div(words, gather_threads)), gather_threads};
}

// A null `source` gives zeros.
__device__ void copy_row(uint4* destination, const uint4* source, int32_t words) {
  const auto word = static_cast<int32_t>(blockIdx.y * gather_threads + threadIdx.x);
  if (word < words) destination[word] = source != nullptr ? source[word] : uint4{};
}

__global__ void embedding_kernel(const int32_t* ids, Rows<uint4> table, Range held, Rows<uint4> out,
                                 int32_t words) {
  pdl_trigger_and_wait();
  const int32_t id = ids[blockIdx.x];
  copy_row(out[blockIdx.x], id >= held.begin && id < held.end ? table[id - held.begin] : nullptr, words);
}

__global__ void select_rows_kernel(StepView step, Rows<uint4> x, Rows<uint4> out, int32_t words) {
  pdl_trigger_and_wait();
  const bool real = static_cast<int32_t>(blockIdx.x) < step.counts->logit_rows;
  copy_row(out[blockIdx.x], real ? x[step.rows[blockIdx.x].token_index] : nullptr, words);
}

__global__ void join_shards_kernel(op::JoinShards join, Rows<uint4> shards, uint32_t rows, Rows<uint4> out,
                                   int32_t words) {
  const Range place = join.place_of(blockIdx.x / rows, words);
  pdl_trigger_and_wait();
  copy_row(out[blockIdx.x % rows] + place.begin, shards[blockIdx.x], static_cast<int32_t>(place.size()));
}

}  // namespace

Kernel bind_cuda(const op::Embedding& embedding, const Binding& binding, const CudaContext& context) {
  const Operand table = binding.inputs[1];
  const Range held{embedding.first_id, embedding.first_id + table.rows.factor};
  return [=, ids = binding.inputs[0], out = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, embedding_kernel, over_words(launch.rows(out), words_in_row(out)),
                  ids.as<int32_t>(), as_words(table), held, as_words(out), words_in_row(out));
  };
}

Kernel bind_cuda(const op::SelectRows&, const Binding& binding, const CudaContext& context) {
  return [context, x = binding.inputs[0], out = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, select_rows_kernel, over_words(launch.rows(out), words_in_row(x)), launch.step,
                  as_words(x), as_words(out), words_in_row(x));
  };
}

Kernel bind_cuda(const op::JoinShards& join, const Binding& binding, const CudaContext& context) {
  return [join, context, shards = binding.inputs[0], out = binding.outputs[0]](const Launch& launch) {
    launch_kernel(context, join_shards_kernel, over_words(launch.rows(shards), words_in_row(shards)), join,
                  as_words(shards), static_cast<uint32_t>(launch.rows(out)), as_words(out),
                  words_in_row(shards));
  };
}

}  // namespace infer_dist
