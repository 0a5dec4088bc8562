#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/base/range.h"
#include "engine/cache/index_pool.h"
#include "engine/cache/prefix_cache.h"
#include "engine/plan/limits.h"
#include "engine/schedule/sequence.h"

namespace infer_dist::engine {

// Gives sequences their slots and KV cache pages, and takes them back. A slot is the index of a running
// sequence's state and page tables on the device.
//
// A cache group with full attention allocates pages for the whole prompt with its first chunk, so that a
// prefill cannot run out of pages halfway. A group with a sliding window allocates them a chunk at a time,
// and frees those that the window has passed.
class KvCacheManager {
 public:
  explicit KvCacheManager(const EngineLimits& limits);

  int64_t free_slots() const { return slots_.available(); }
  // Pages that no sequence holds, including cached ones that can be evicted.
  int64_t free_pages() const { return pages_.available_pages(); }
  // Call this before planning each step.
  void begin_step() { pages_.begin_step(); }

  // For waiting sequences.

  // Looks the sequence up in the prefix cache, and records the hit in the sequence, without holding the
  // pages. Returns false if some of them are only written by the step being planned, so that the sequence
  // must wait for the next step.
  bool match_prefix(Sequence& sequence);
  // Whether there are pages for the sequence to start now. Call `match_prefix` first.
  bool can_admit(const Sequence& sequence) const;
  // Holds the pages that `match_prefix` has just found, and returns a slot.
  int32_t admit(Sequence& sequence);

  // For running sequences.

  // The pages that `allocate` would take.
  int64_t missing_pages(const Sequence& sequence, int64_t drafts = 0) const {
    int64_t missing = 0;
    for (int32_t group = 0; group < limits_.cache_groups && sequence.active(); ++group)
      missing += missing_in_group(sequence, drafts, group);
    return missing;
  }
  // Allocates pages for the sequence's next chunk, and for `drafts` tokens after it.
  void allocate(Sequence& sequence, int64_t drafts);
  // The device keeps each slot's page table, so a step carries only the new entries. Appends those up to
  // position `end` to `entries`, as [blocks, cache groups], and returns which blocks they are.
  Range append_table_entries(const Sequence& sequence, int32_t end, std::vector<int32_t>& entries);
  // Lets later steps find the sequence's full pages in the prefix cache.
  void publish(Sequence& sequence) { pages_.publish(sequence.publishable_tokens(), sequence.page_table); }
  // Frees the pages that no token from `position` on attends to. No step in flight may hold an earlier token.
  void slide_windows(Sequence& sequence, int32_t position) {
    pages_.slide_windows(sequence.page_table, position);
  }
  // Removes the sequence's pages from the prefix cache, because they may hold NaNs.
  void invalidate(Sequence& sequence) { pages_.invalidate(sequence.page_table); }
  // How many of its leading blocks another sequence holds too.
  int32_t shared_pages(const Sequence& sequence) const { return pages_.shared_pages(sequence.page_table); }
  // Frees the slot and the pages, and rewinds the sequence. It must have no step in flight.
  void release(Sequence& sequence);

 private:
  int64_t missing_in_group(const Sequence& sequence, int64_t drafts, int32_t group) const {
    int64_t end = sequence.compute_target() + drafts;
    if (limits_.windows()[group] > 0) end = std::min(end, int64_t{sequence.computed()} + limits_.max_tokens);
    const int64_t held = std::ssize(sequence.page_table.groups.at(group).pages);
    // After rejected drafts, a sequence can hold more pages than it needs.
    return std::max<int64_t>(ceil_div(end, limits_.page_size) - held, 0);
  }

  EngineLimits limits_;
  IndexPool slots_;
  PrefixCache pages_;
  std::vector<int64_t> uploaded_blocks_;  // by slot: the length of the page table on the device
};

}  // namespace infer_dist::engine
