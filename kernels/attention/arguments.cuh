#pragma once

#include "kernels/attention/work.h"
#include "kernels/cuda/elements.cuh"

namespace infer_dist {

constexpr int narrow_tile_rows = 16;
constexpr int wide_tile_rows = 128;
constexpr float log2_e = 1.44269504F;

// What every attention kernel takes. Scores and log-sum-exps are kept in units of log 2.
struct AttentionArguments {
  AttentionWork work;
  const int32_t* offsets;  // those of `work` that this launch walks, a block for each worker

  const void* q;  // [tokens, query heads * head size]
  int64_t q_stride;
  void* out;
  int64_t out_stride;
  const void* k_cache;  // [pages, KV heads, page size, head size]
  const void* v_cache;
  int64_t page_stride;
  Rows<int32_t> page_table;
  const int32_t* kv_lengths;

  float* partial_out;  // [partials, narrow_tile_rows, head size]
  float* partial_lse;  // [partials, narrow_tile_rows]

  int32_t head_size;
  int32_t page_shift;  // log2 of the page size
  int32_t window;
  float scale_log2;

  // Of a tile's row in q or out.
  __device__ int64_t row_offset(const QueryTile& tile, int32_t row, int64_t stride) const {
    const int32_t index = tile.first_row + row;
    return (tile.first_token + index / tile.heads) * stride +
           (tile.first_head + index % tile.heads) * head_size;
  }

  template <typename T>
  __device__ const T* query_row(const QueryTile& tile, int32_t row) const {
    return static_cast<const T*>(q) + row_offset(tile, row, q_stride);
  }

  template <typename T>
  __device__ T* output_row(const QueryTile& tile, int32_t row) const {
    return static_cast<T*>(out) + row_offset(tile, row, out_stride);
  }

  __device__ float* partial_row(int32_t partial, int32_t row) const {
    return partial_out + (partial * narrow_tile_rows + row) * head_size;
  }

  // Of a key in either cache.
  __device__ int64_t cache_offset(int32_t page, int32_t kv_head, int32_t position) const {
    return page * page_stride + ((kv_head << page_shift) + (position & ((1 << page_shift) - 1))) * head_size;
  }
};

// A softmax-weighted mean of some columns of V, over keys or partial results that arrive one by one.
template <int Columns>
struct SoftmaxState {
  float largest = -INFINITY;
  float mass = 0;
  Floats<Columns> sum{};

  // Adds `values`, summed over a mass of `weight`, both relative to `score`.
  __device__ void add(float score, float weight, const Floats<Columns>& values) {
    const float base = fmaxf(fmaxf(largest, score), -3e38F);
    const float kept = exp2f(largest - base);
    const float added = exp2f(score - base);
    largest = fmaxf(largest, score);
    mass = mass * kept + weight * added;
#pragma unroll
    for (int i = 0; i < Columns; ++i) sum[i] = sum[i] * kept + values[i] * added;
  }

  // To the output, or to the partial result `partial`.
  template <typename T>
  __device__ void store(const AttentionArguments& arguments, const QueryTile& tile, int32_t partial,
                        int32_t row, int32_t column) const {
    const float inverse = mass == 0 ? 0 : 1 / mass;
    Floats<Columns> mean;
#pragma unroll
    for (int i = 0; i < Columns; ++i) mean[i] = sum[i] * inverse;
    if (partial == AttentionItem::to_output) {
      store_floats(arguments.output_row<T>(tile, row) + column, mean);
      return;
    }
    store_floats(arguments.partial_row(partial, row) + column, mean);
    if (column == 0) arguments.partial_lse[partial * narrow_tile_rows + row] = largest + log2f(mass);
  }
};

struct AttentionKernel {
  void (*function)(AttentionArguments);
  int threads;
  int shared_bytes;
};

// The kernels for one element type and head size.
struct AttentionKernels {
  AttentionKernel narrow;
  AttentionKernel wide;
};

// Instantiated in a translation unit each.
template <typename T, int HeadSize>
AttentionKernels tensor_core_attention();

// For any type and head size, without tensor cores.
AttentionKernels general_attention(DType dtype);

}  // namespace infer_dist
