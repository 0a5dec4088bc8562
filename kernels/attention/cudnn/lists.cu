#include "kernels/attention/cudnn/lists.h"

#include <cmath>

#include "kernels/attention/elements/access.h"
#include "kernels/cuda/launch.cuh"

namespace infer_dist::kernels {
namespace {

constexpr int list_threads = 256;

// Eight 16-bit elements.
struct alignas(16) HeadPiece {
  static constexpr int32_t size = 8;
  uint32_t pairs[size / 2];
};

// The queries of a sequence that see at least one key, and the keys that at least one query sees.
struct SeenPart {
  KeyRange queries;
  KeyRange keys;

  __device__ bool empty() const { return queries.begin >= queries.end; }
};

__device__ SeenPart seen_part(const AttentionMask& mask, int32_t queries, int32_t length) {
  const int32_t first_position = mask.top_left ? 0 : length - queries;
  const int32_t begin = max(0, -mask.right - first_position);
  const int32_t end = min(queries, length - first_position + mask.left);
  if (length == 0 || begin >= end) return {};
  return {{begin, end},
          {max(0, first_position + begin - mask.left), min(length, first_position + end + mask.right)}};
}

// The sequence for a batch entry, or one without queries if this launch leaves the entry empty.
__device__ AttentionSequence sequence_of_entry(const CudnnBatch& batch, int32_t sequence) {
  if (sequence >= *batch.work.sequence_count) return {};
  const AttentionSequence& place = batch.work.sequences[sequence];
  return (place.queries == 1) == batch.decoding ? place : AttentionSequence{};
}

// Calls visit(row, head, first column) for each 16-byte piece of the rows, spread over the block's threads.
template <typename Visit>
__device__ void for_each_piece(KeyRange rows, int32_t heads, int32_t head_size, const Visit& visit) {
  const int32_t pieces = head_size / HeadPiece::size;
  const int32_t row_pieces = heads * pieces;
  for (int64_t i = threadIdx.x; i < int64_t{rows.end - rows.begin} * row_pieces; i += list_threads) {
    const auto in_row = static_cast<int32_t>(i % row_pieces);
    visit(rows.begin + static_cast<int32_t>(i / row_pieces), in_row / pieces,
          in_row % pieces * HeadPiece::size);
  }
}

__device__ HeadPiece& piece_at(void* elements, int64_t offset) {
  return *reinterpret_cast<HeadPiece*>(static_cast<uint16_t*>(elements) + offset);
}

__device__ void store_result(const AttentionTensors& tensors, const AttentionSequence& place, int32_t query,
                             int32_t head, int32_t column, const HeadPiece& piece, float lse) {
  const int32_t token = place.first_query + query;
  piece_at(tensors.out.data, tensors.out.offset(place.entry, token, head, column)) = piece;
  if (column == 0 && tensors.lse.present())
    element<float>(tensors.lse, tensors.lse.offset(place.entry, token, head)) = lse;
}

// The page that holds a key. An index outside the cache becomes 0, since cuDNN would follow it unchecked.
__device__ int32_t page_of_key(const AttentionSpec& spec, const KvCache& cache,
                               const AttentionSequence& place, int32_t key) {
  const TensorView& table = cache.page_table;
  const int32_t page =
      element<int32_t>(table, table.offset(place.cache_index, (place.first_key + key) / spec.page_size));
  return page >= 0 && page < cache.k.shape[0] && page < cache.v.shape[0] ? page : 0;
}

__device__ void clear_non_finite(const AttentionSpec& spec, const TensorView& v, int32_t page,
                                 KeyRange slots) {
  const uint32_t exponents = v.dtype == DType::float16 ? 0x7C007C00 : 0x7F807F80;
  for_each_piece(slots, spec.kv_heads, spec.value_size, [&](int32_t slot, int32_t head, int32_t column) {
    HeadPiece& stored = piece_at(v.data, v.offset(page, slot, head, column));
    const HeadPiece piece = stored;
    for (int i = 0; i < HeadPiece::size / 2; ++i) {
      const uint32_t pair = piece.pairs[i];
      const uint32_t non_finite = __vcmpeq2(pair & exponents, exponents);
      // A plain store could undo an append to this slot from another stream.
      if (non_finite != 0) atomicCAS(&stored.pairs[i], pair, pair & ~non_finite);
    }
  });
}

// Writes this entry's page table row. It starts at the page of the first visible key, and repeats the last
// page far enough to cover cuDNN's last block.
__device__ void list_pages(const CudnnBatch& batch, const KvCache& cache, const AttentionSequence& place,
                           int32_t first_key, int32_t keys) {
  const int32_t page_size = batch.spec.page_size;
  const int32_t read = min(batch.table_width, (keys + 2 * cudnn_block_keys) / page_size + 1);
  int32_t* row = batch.lists.k_pages + int64_t{blockIdx.x} * batch.table_width;
  for (auto i = static_cast<int32_t>(threadIdx.x); i < read; i += list_threads)
    row[i] = keys == 0 ? 0 : page_of_key(batch.spec, cache, place, first_key + min(i * page_size, keys - 1));
}

__device__ void list_entry(const CudnnBatch& batch, const AttentionTensors& tensors,
                           const AttentionSequence& place, const SeenPart& seen, int32_t first_key) {
  const CudnnLists& lists = batch.lists;
  const uint32_t index = blockIdx.x;
  lists.query_counts[index] = seen.queries.end - seen.queries.begin;
  lists.key_counts[index] = seen.keys.end - first_key;
  const auto list_start = [&](int64_t* starts, const TensorView& tensor, int32_t entry, int32_t token) {
    starts[index] = seen.empty() ? 0 : tensor.offset(entry, token);
    if (index + 1 == gridDim.x) starts[index + 1] = starts[index];
  };
  const int32_t token = place.first_query + seen.queries.begin;
  list_start(lists.q_starts, tensors.q, place.entry, token);
  list_start(lists.out_starts, tensors.out, place.entry, token);
  list_start(lists.lse_starts, tensors.lse, place.entry, token);
  if (batch.spec.page_size > 0) return;
  list_start(lists.k_starts, tensors.cache.k, place.cache_index, place.first_key + first_key);
  list_start(lists.v_starts, tensors.cache.v, place.cache_index, place.first_key + first_key);
  if (!batch.decoding) return;
  lists.k_pages[index] = static_cast<int32_t>(lists.k_starts[index] / batch.k_page_stride);
  lists.v_pages[index] = static_cast<int32_t>(lists.v_starts[index] / batch.v_page_stride);
}

// One block for each batch entry.
__global__ void prepare_cudnn_kernel(const __grid_constant__ CudnnBatch batch,
                                     const __grid_constant__ AttentionTensors tensors) {
  pdl_trigger_and_wait();
  const AttentionSpec& spec = batch.spec;
  const KvCache& cache = tensors.cache;
  const int32_t sequence = batch.first_sequence + static_cast<int32_t>(blockIdx.x);
  const AttentionSequence place = sequence_of_entry(batch, sequence);
  const SeenPart seen =
      seen_part(spec.mask, place.queries, place.queries == 0 ? 0 : kv_length_of(cache, sequence, place));
  // Dropping the keys before the first visible page does not shift the mask: with top-left alignment none are
  // dropped, and otherwise positions count from the end.
  const int32_t first_key = seen.keys.begin - (spec.page_size > 0 ? seen.keys.begin % spec.page_size : 0);
  if (threadIdx.x == 0) list_entry(batch, tensors, place, seen, first_key);
  if (spec.page_size > 0) list_pages(batch, cache, place, first_key, seen.keys.end - first_key);

  const auto store_nothing = [&](int32_t query, int32_t head, int32_t column) {
    store_result(tensors, place, query, head, column, {}, -INFINITY);
  };
  for_each_piece({0, seen.queries.begin}, spec.query_heads, spec.value_size, store_nothing);
  for_each_piece({seen.queries.end, place.queries}, spec.query_heads, spec.value_size, store_nothing);
  if (seen.empty()) return;

  if (batch.decoding) {
    for_each_piece({0, 1}, spec.query_heads, spec.head_size, [&](int32_t, int32_t head, int32_t column) {
      piece_at(batch.lists.q, (int64_t{blockIdx.x} * spec.query_heads + head) * spec.head_size + column) =
          piece_at(tensors.q.data, tensors.q.offset(place.entry, place.first_query, head, column));
    });
  }
  if (spec.page_size > 0) {
    const int32_t last = seen.keys.end - 1;
    clear_non_finite(spec, cache.v, page_of_key(spec, cache, place, first_key),
                     {0, seen.keys.begin - first_key});
    clear_non_finite(spec, cache.v, page_of_key(spec, cache, place, last),
                     {last % spec.page_size + 1, spec.page_size});
  }
}

__global__ void finish_cudnn_kernel(const __grid_constant__ CudnnBatch batch,
                                    const __grid_constant__ AttentionTensors tensors) {
  pdl_trigger_and_wait();
  const AttentionSpec& spec = batch.spec;
  const CudnnLists& lists = batch.lists;
  if (lists.query_counts[blockIdx.x] == 0) return;
  const AttentionSequence& place = batch.work.sequences[batch.first_sequence + blockIdx.x];
  for_each_piece({0, 1}, spec.query_heads, spec.value_size, [&](int32_t, int32_t head, int32_t column) {
    const int64_t row = int64_t{blockIdx.x} * spec.query_heads + head;
    store_result(tensors, place, 0, head, column, piece_at(lists.out, row * spec.value_size + column),
                 tensors.lse.present() ? lists.lse[row] : 0);
  });
}

}  // namespace

void prepare_cudnn_batch(const CudnnBatch& batch, const AttentionTensors& tensors,
                         const CudaContext& context) {
  launch_kernel(context, prepare_cudnn_kernel, {dim3(batch.entries), list_threads}, batch, tensors);
}

void finish_cudnn_decoding(const CudnnBatch& batch, const AttentionTensors& tensors,
                           const CudaContext& context) {
  launch_kernel(context, finish_cudnn_kernel, {dim3(batch.entries), list_threads}, batch, tensors);
}

}  // namespace infer_dist::kernels
