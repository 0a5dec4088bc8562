#pragma once

#include <cstdint>

#include "core/host_device.h"

// An attention plan as the kernels read it.

namespace infer_dist {

// KV ranges begin at multiples of this, so a key's place in a kernel's loop depends on its position alone.
constexpr int32_t attention_kv_block = 64;

// Consecutive query rows of one sequence that read one KV head. The sequence's rows for that head are
// numbered token by token: row r is its token r / heads and query head first_head + r % heads.
struct QueryTile {
  int32_t first_token;  // of the sequence, among the step's tokens
  int32_t first_head;
  int32_t heads;
  int32_t first_row;
  int32_t rows;
};

struct alignas(16) AttentionItem {
  static constexpr int32_t to_output = -1;

  QueryTile tile;
  int32_t sequence;     // indexes the KV lengths
  int32_t table_row;    // in the page table
  int32_t query_count;  // of the sequence: its last tokens are the queries
  int32_t kv_head;
  // The keys are those of this range that the mask leaves, given the true KV length.
  int32_t kv_begin;
  int32_t kv_end;
  int32_t partial;  // which partial result to write; only narrow items have one
};

// Joins consecutive partial results into a tile of the output. A partial result holds, for each of
// `narrow_rows` rows, the normalised float32 output and its log-sum-exp: zeros and minus infinity when
// every key was masked.
struct AttentionMerge {
  QueryTile tile;
  int32_t first_partial;
  int32_t partials;
};

struct AttentionWork {
  const int32_t* merge_count;
  // Worker w of a class takes the items from offsets[w] up to offsets[w + 1].
  const int32_t* narrow_offsets;
  const int32_t* wide_offsets;
  const AttentionMerge* merges;
  const AttentionItem* items;
};

struct KeyRange {
  int32_t begin;  // a multiple of attention_kv_block; keys before a row's window still need masking
  int32_t end;    // may be at or before `begin`
};

// The position of the query in row `row` of an item's tile.
INFER_DIST_SHARED int32_t query_position(const AttentionItem& item, int32_t kv_length, int32_t row) {
  return kv_length - item.query_count + (item.tile.first_row + row) / item.tile.heads;
}

// The keys that an item has to visit.
INFER_DIST_SHARED KeyRange keys_of(const AttentionItem& item, int32_t kv_length, int32_t window) {
  const int32_t oldest = window > 0 ? query_position(item, kv_length, 0) - window + 1 : 0;
  const int32_t end = query_position(item, kv_length, item.tile.rows - 1) + 1;
  return {oldest > item.kv_begin ? oldest / attention_kv_block * attention_kv_block : item.kv_begin,
          end < item.kv_end ? end : item.kv_end};
}

}  // namespace infer_dist
