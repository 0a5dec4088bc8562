#include "kernels/attention/cudnn/arrangement.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/error.h"

namespace infer_dist::kernels {
namespace {

int64_t next_power_of_two(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

// Assigns each list an address from `base` on, and returns their total size in bytes.
int64_t lay_out_lists(const CudnnBatch& batch, uintptr_t base, CudnnLists& lists) {
  int64_t end = 0;
  const auto take = [&]<typename T>(T*& list, int64_t count) {
    list = reinterpret_cast<T*>(base + end);  // NOLINT(performance-no-int-to-ptr)
    end = round_up(end + count * int64_t{sizeof(T)}, 256);
  };
  const AttentionSpec& spec = batch.spec;
  const int64_t entries = batch.entries;
  take(lists.query_counts, entries);
  take(lists.key_counts, entries);
  take(lists.k_pages, entries * batch.table_width);
  lists.v_pages = lists.k_pages;
  if (spec.page_size == 0) take(lists.v_pages, entries * batch.table_width);
  for (int64_t** starts :
       {&lists.q_starts, &lists.k_starts, &lists.v_starts, &lists.out_starts, &lists.lse_starts})
    take(*starts, entries + 1);
  const int64_t rows = batch.decoding ? entries * spec.query_heads : 0;
  take(lists.q, rows * spec.head_size);
  take(lists.out, rows * spec.value_size);
  take(lists.lse, rows);
  return end;
}

// Sets cuDNN's batch size to a power of two that holds the step's sequences, or to the largest whose lists
// fit. The batch is kept small because empty entries are not free: each adds about 0.13 us to a prefill, and
// in decode a larger batch makes cuDNN use less split-KV.
void fit_entries(CudnnBatch& batch, int64_t sequences) {
  constexpr int64_t most_entries = 1024;
  const int64_t least_entries = batch.decoding ? 1 : 16;
  CudnnLists unused{};
  batch.entries = static_cast<int32_t>(next_power_of_two(std::clamp(sequences, least_entries, most_entries)));
  while (batch.entries > 0 && lay_out_lists(batch, 0, unused) > cudnn_list_bytes) batch.entries /= 2;
  if (batch.entries == 0)
    throw InputError("the cudnn attention backend has no room for a page_table row of {}", batch.table_width);
}

// An axis of length 1 may come with any stride, so it gets a canonical one. cuDNN validates even such a
// stride, and an arbitrary one would make otherwise equal FusedShapes differ, each with a plan to compile.
FusedStrides fused_strides(const TensorView& tensor) {
  const auto stride = [&](int axis) {
    return tensor.shape[axis] > 1 ? tensor.strides[axis] : tensor.shape[3];
  };
  return {stride(0), stride(2), stride(1)};
}

// Strides for a ragged tensor, whose entries start at the offsets in a list.
FusedStrides listed_strides(const TensorView& tensor, int64_t tokens) {
  FusedStrides strides = fused_strides(tensor);
  strides.entry = tokens * strides.token;
  return strides;
}

FusedStrides gathered_strides(int64_t heads, int64_t size) { return {heads * size, size, heads * size}; }

// Presents a contiguous cache as overlapping pages, so that a page starts at every token of every entry.
FusedStrides overlapping_pages(const char* name, const TensorView& tensor) {
  FusedStrides strides = fused_strides(tensor);
  strides.entry = std::gcd(strides.entry, strides.token);
  if (tensor.offset(tensor.shape[0] - 1, tensor.shape[1] - 1) / strides.entry >= INT32_MAX)
    throw InputError("the cudnn attention backend cannot number the tokens of {} in 32 bits", name);
  return strides;
}

void arrange_cache(const KvCache& cache, CudnnBatch& batch, FusedShape& shape) {
  const int64_t page_size = batch.spec.page_size;
  const int64_t longest = page_size > 0 ? cache.page_table.shape[1] * page_size : cache.k.shape[1];
  shape.keys = next_power_of_two(std::clamp<int64_t>(longest, cudnn_block_keys, longest_sequence));
  if (page_size > 0) {
    shape.keys = std::max(shape.keys, page_size);
    shape.page_size = page_size;
    shape.pages = std::min(cache.k.shape[0], cache.v.shape[0]);
    shape.k = fused_strides(cache.k);
    shape.v = fused_strides(cache.v);
  } else if (batch.decoding) {
    // cuDNN's decode kernel takes no ragged offsets, but it does take pages.
    shape.page_size = shape.keys;
    shape.pages = INT32_MAX;
    shape.k = overlapping_pages("k", cache.k);
    shape.v = overlapping_pages("v", cache.v);
    batch.k_page_stride = shape.k.entry;
    batch.v_page_stride = shape.v.entry;
  } else {
    shape.k = listed_strides(cache.k, shape.keys);
    shape.v = listed_strides(cache.v, shape.keys);
    return;
  }
  batch.table_width = static_cast<int32_t>(shape.keys / shape.page_size);
}

// The lists give a single query only the keys that it sees, so it needs no mask. The exception is a sliding
// window that starts inside a page.
void arrange_decoding(const AttentionSpec& spec, FusedShape& shape) {
  shape.queries = 1;
  shape.q = gathered_strides(spec.query_heads, spec.head_size);
  shape.out = gathered_strides(spec.query_heads, spec.value_size);
  shape.lse = gathered_strides(spec.query_heads, 1);
  if (spec.page_size > 1 && !spec.mask.top_left && spec.mask.left != AttentionMask::unbounded) {
    shape.left = spec.mask.left;
    shape.right = 0;
  }
}

void arrange_prefill(const AttentionMask& mask, const AttentionCapacity& capacity,
                     const AttentionTensors& tensors, FusedShape& shape) {
  constexpr int64_t tile_rows = 128;
  shape.queries =
      next_power_of_two(std::max(std::min<int64_t>(capacity.queries, tensors.q.shape[1]), tile_rows));
  shape.q = listed_strides(tensors.q, shape.queries);
  shape.out = listed_strides(tensors.out, shape.queries);
  if (tensors.lse.present()) shape.lse = listed_strides(tensors.lse, shape.queries);
  shape.listed_queries = true;
  shape.left = mask.left;
  shape.right = mask.right;
  shape.top_left = mask.top_left;
}

std::vector<HeadRun> head_runs(const AttentionSpec& spec, const FusedShape& shape) {
  std::vector<HeadRun> runs;
  int64_t group = 0;
  for (int32_t kv_head = 0; kv_head < spec.kv_heads; ++kv_head) {
    const Range heads = query_heads_of(spec, kv_head);
    if (heads.empty()) continue;
    if (heads.size() != group) runs.push_back({static_cast<int32_t>(heads.begin), kv_head, shape});
    group = heads.size();
    runs.back().shape.query_heads += group;
    ++runs.back().shape.kv_heads;
  }
  return runs;
}

CudnnPass arrange_pass(const AttentionSpec& spec, const AttentionCapacity& capacity,
                       const AttentionTensors& tensors, bool decoding) {
  CudnnBatch batch{.spec = spec, .decoding = decoding};
  FusedShape shape{.dtype = spec.query_dtype,
                   .head_size = spec.head_size,
                   .value_size = spec.value_size,
                   .has_soft_cap = tensors.soft_cap != 0,
                   .has_lse = tensors.lse.present()};
  arrange_cache(tensors.cache, batch, shape);
  if (batch.decoding) {
    arrange_decoding(spec, shape);
  } else {
    arrange_prefill(spec.mask, capacity, tensors, shape);
  }
  fit_entries(batch, capacity.sequences);
  shape.entries = batch.entries;
  return {batch, head_runs(spec, shape)};
}

}  // namespace

std::vector<CudnnPass> arrange_for_cudnn(const AttentionSpec& spec, const AttentionCapacity& capacity,
                                         const AttentionTensors& tensors) {
  std::vector<CudnnPass> passes{arrange_pass(spec, capacity, tensors, true)};
  if (!capacity.decode_only) passes.push_back(arrange_pass(spec, capacity, tensors, false));
  return passes;
}

CudnnLists place_cudnn_lists(const CudnnBatch& batch, void* workspace) {
  CudnnLists lists{};
  lay_out_lists(batch, reinterpret_cast<uintptr_t>(workspace), lists);
  return lists;
}

}  // namespace infer_dist::kernels
