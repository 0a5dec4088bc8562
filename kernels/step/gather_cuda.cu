// The ops that only move rows. They copy 16 bytes at a time, whatever the element type.

#include "core/ops/step_data.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/step/step.h"

namespace infer_dist::kernels {
namespace {

constexpr int gather_threads = 256;

Rows<uint4> as_words(const MatrixView& view) {
  Rows<uint4> rows(view);
  rows.stride = view.stride * size_of(view.dtype) / int64_t{sizeof(uint4)};
  return rows;
}

int32_t words_in_row(const MatrixView& view) {
  return static_cast<int32_t>(view.columns * size_of(view.dtype) / int64_t{sizeof(uint4)});
}

// The grid is [rows, chunks of a row], with a thread for each 16-byte word.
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

__global__ void select_rows_kernel(const StepCounts* counts, const StepRow* rows, Rows<uint4> x,
                                   Rows<uint4> out, int32_t words) {
  pdl_trigger_and_wait();
  const bool real = static_cast<int32_t>(blockIdx.x) < counts->logit_rows;
  copy_row(out[blockIdx.x], real ? x[rows[blockIdx.x].token_index] : nullptr, words);
}

__global__ void join_shards_kernel(op::JoinShards join, Rows<uint4> shards, uint32_t rows, Rows<uint4> out,
                                   int32_t words) {
  const Range place = join.columns_of_rank(blockIdx.x / rows, words);
  pdl_trigger_and_wait();
  copy_row(out[blockIdx.x % rows] + place.begin, shards[blockIdx.x], static_cast<int32_t>(place.size()));
}

}  // namespace

void embedding_cuda(const CudaContext& context, const Args<op::Embedding>& args) {
  const MatrixView& y = args.out.y;
  const Range held{args.op.first_id, args.op.first_id + args.in.table.rows};
  launch_kernel(context, embedding_kernel, over_words(y.rows, words_in_row(y)), args.in.ids.as<int32_t>(),
                as_words(args.in.table), held, as_words(y), words_in_row(y));
}

void select_rows_cuda(const CudaContext& context, const Args<op::SelectRows>& args) {
  const auto& in = args.in;
  const MatrixView& y = args.out.y;
  launch_kernel(context, select_rows_kernel, over_words(y.rows, words_in_row(y)), in.counts.as<StepCounts>(),
                in.rows.as<StepRow>(), as_words(in.x), as_words(y), words_in_row(y));
}

void join_shards_cuda(const CudaContext& context, const Args<op::JoinShards>& args) {
  const MatrixView& shards = args.in.x;
  const MatrixView& y = args.out.y;
  launch_kernel(context, join_shards_kernel, over_words(shards.rows, words_in_row(shards)), args.op,
                as_words(shards), static_cast<uint32_t>(y.rows), as_words(y), words_in_row(shards));
}

}  // namespace infer_dist::kernels
