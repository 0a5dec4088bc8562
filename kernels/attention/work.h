#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "kernels/attention/spec.h"

// An attention plan as the kernels read it.

namespace infer_dist {

// Consecutive query rows of one sequence that read one KV head, and a range of its keys. The sequence's rows
// for that head are numbered token by token: row r is its query r / heads and head first_head + r % heads.
struct alignas(16) AttentionItem {
  int32_t sequence;  // its number in the step
  AttentionSequence place;
  int16_t kv_head;
  int16_t first_head;
  int16_t heads;
  int16_t rows;
  int32_t first_row;
  // The keys are those of this range that the mask leaves, given the true KV length.
  int32_t kv_begin;
  int32_t kv_end;
  // A tile that is split has several parts. Each leaves `rows` rows of partial results, those of part p from
  // row first_partial + p * rows on, and they are joined in the order of the parts.
  int32_t part;
  int32_t parts;
  int32_t first_partial;
  int32_t counter;  // among the plan's arrivals

  INFER_DIST_SHARED int32_t query_of(int32_t row) const { return (first_row + row) / heads; }
  INFER_DIST_SHARED int32_t head_of(int32_t row) const { return first_head + (first_row + row) % heads; }
  INFER_DIST_SHARED int32_t partial_of(int32_t row) const { return first_partial + part * rows + row; }
};

struct AttentionWork {
  const int32_t* sequence_count;
  const AttentionSequence* sequences;
  // Worker w takes the items from offsets[w] up to offsets[w + 1]. The wide workers follow the narrow ones.
  const int32_t* offsets;
  // For each split tile, how many parts are done. The last to arrive joins them and puts the zero back.
  int32_t* arrivals;
  const AttentionItem* items;
};

struct KeyRange {
  int32_t begin;
  int32_t end;  // may be at or before `begin`
};

INFER_DIST_SHARED int32_t query_position(const AttentionMask& mask, const AttentionItem& item,
                                         int32_t kv_length, int32_t row) {
  return (mask.top_left ? 0 : kv_length - item.place.queries) + item.query_of(row);
}

// Those of an item's keys that the query at `position` sees.
INFER_DIST_SHARED KeyRange visible_keys(const AttentionMask& mask, const AttentionItem& item,
                                        int32_t kv_length, int32_t position) {
  const int32_t begin = position - mask.left;
  const int32_t end = position + mask.right + 1;
  const int32_t limit = kv_length < item.kv_end ? kv_length : item.kv_end;
  return {begin > item.kv_begin ? begin : item.kv_begin, end < limit ? end : limit};
}

// Those that any of its rows sees. A kernel may read no others: their pages need not exist.
INFER_DIST_SHARED KeyRange keys_of(const AttentionMask& mask, const AttentionItem& item, int32_t kv_length) {
  return {visible_keys(mask, item, kv_length, query_position(mask, item, kv_length, 0)).begin,
          visible_keys(mask, item, kv_length, query_position(mask, item, kv_length, item.rows - 1)).end};
}

// Where the segment that holds `key` ends, for AttentionOrder::segments. Segments have 256 keys up to
// position 1,024, and twice as many each time the position quadruples. So a short sequence has enough of them
// to spread over the device, and a long prefill seldom stops to join one.
INFER_DIST_SHARED int32_t segment_end(int32_t key) {
  int32_t size = 256;
  for (int32_t rest = key >> 10; rest > 0; rest >>= 2) size *= 2;
  return (key & -size) + size;
}

// When a block worked on an item, in nanoseconds of the device's clock.
struct ItemTimes {
  int64_t begin;
  int64_t attended;
  int64_t end;  // after the output is stored, or the merge if this item ran one
};

}  // namespace infer_dist
