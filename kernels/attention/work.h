#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "kernels/attention/spec.h"

// The attention plan, in the form that the kernels read.

namespace infer_dist::kernels {

// One work item: a tile of query rows against a range of keys, for one sequence and one KV head. The query
// heads of the GQA group are packed into the rows: the sequence's row r is query r / heads, head first_head +
// r % heads. The tile has `rows` rows from `first_row` on.
struct alignas(16) AttentionItem {
  int32_t sequence;  // index in the step
  AttentionSequence place;
  int16_t kv_head;
  int16_t first_head;
  int16_t heads;
  int16_t rows;
  int32_t first_row;
  // The item reads the keys in this range that the mask and the true KV length allow.
  int32_t kv_begin;
  int32_t kv_end;
  // Split-KV: a split tile has one item for each of its `parts`. Part p writes `rows` rows of partial
  // results, from row first_partial + p * rows on. They are merged in the order of the parts.
  int32_t part;
  int32_t parts;
  int32_t first_partial;
  int32_t counter;  // index into AttentionWork::arrivals

  INFER_DIST_HOST_DEVICE_INLINE int32_t query_of(int32_t row) const { return (first_row + row) / heads; }
  INFER_DIST_HOST_DEVICE_INLINE int32_t head_of(int32_t row) const {
    return first_head + (first_row + row) % heads;
  }
  INFER_DIST_HOST_DEVICE_INLINE int32_t partial_of(int32_t row) const {
    return first_partial + part * rows + row;
  }
};

// Pointers into a plan's buffer; see AttentionLayout.
struct AttentionWork {
  const int32_t* sequence_count;
  const AttentionSequence* sequences;
  // Worker w runs items [offsets[w], offsets[w + 1]). The decode workers come first, then the prefill
  // workers.
  const int32_t* offsets;
  // For each split tile, the number of finished parts. The last part to finish merges them and resets the
  // count.
  int32_t* arrivals;
  const AttentionItem* items;
};

struct KeyRange {
  int32_t begin;
  int32_t end;  // the range is empty if end <= begin
};

INFER_DIST_HOST_DEVICE_INLINE int32_t query_position(const AttentionMask& mask, const AttentionItem& item,
                                                     int32_t kv_length, int32_t row) {
  return (mask.top_left ? 0 : kv_length - item.place.queries) + item.query_of(row);
}

// The item's keys that the query at `position` sees.
INFER_DIST_HOST_DEVICE_INLINE KeyRange visible_keys(const AttentionMask& mask, const AttentionItem& item,
                                                    int32_t kv_length, int32_t position) {
  const int32_t begin = position - mask.left;
  const int32_t end = position + mask.right + 1;
  const int32_t limit = kv_length < item.kv_end ? kv_length : item.kv_end;
  return {begin > item.kv_begin ? begin : item.kv_begin, end < limit ? end : limit};
}

// The item's keys that at least one of its rows sees. A kernel must not read others, whose pages may not
// exist.
INFER_DIST_HOST_DEVICE_INLINE KeyRange keys_of(const AttentionMask& mask, const AttentionItem& item,
                                               int32_t kv_length) {
  return {visible_keys(mask, item, kv_length, query_position(mask, item, kv_length, 0)).begin,
          visible_keys(mask, item, kv_length, query_position(mask, item, kv_length, item.rows - 1)).end};
}

// The end of the segment that contains `key`, for AttentionOrder::segments. Segments have 256 keys up to
// position 1,024, and double in size each time the position quadruples. So a short decode has enough segments
// to spread over the GPU, and a long prefill seldom pauses to merge one.
INFER_DIST_HOST_DEVICE_INLINE int32_t segment_end(int32_t key) {
  int32_t size = 256;
  for (int32_t rest = key >> 10; rest > 0; rest >>= 2) size *= 2;
  return (key & -size) + size;
}

// When a block started an item, finished its main loop and ended it, in nanoseconds of the GPU's timer.
struct ItemTimes {
  int64_t begin;
  int64_t attended;
  int64_t end;  // after the output's store, or after the merge if this item ran it
};

}  // namespace infer_dist::kernels
