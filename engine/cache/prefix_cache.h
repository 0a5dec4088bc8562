#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/page_pool.h"
#include "engine/plan/limits.h"

namespace infer_dist::engine {

// A sequence's pages in one cache group. A block is `page_size` consecutive tokens, and has one page in each
// group.
struct GroupPages {
  std::vector<int32_t> pages;  // by block
  int32_t first = 0;           // earlier blocks have left the sliding window, and their entries are `no_page`
};

// The host's copy of a sequence's page tables.
struct PageTable {
  std::array<GroupPages, models::most_cache_groups> groups;
  int32_t published = 0;      // how many leading blocks came from the prefix cache or were added to it
  uint64_t last_serial = 0;   // the serial number of the last of those blocks
  bool closed = false;        // no further block may be published
  bool long_context = false;  // its keys use LongRoPE's long factors, which have their own prefix tree
};

// Allocates KV cache pages, and implements prefix caching: a full page can be looked up by its own tokens and
// all the tokens before them.
//
// The first cache group's pages form a prefix tree. A page's key is its tokens and its parent's serial
// number, which is never reused for other tokens. The hash only picks a bucket, so a hit is always exact. A
// block's pages in the other groups are children of its page in the first.
//
// Unless the first group has a sliding window, whoever holds a page also holds its ancestors, and releases
// them after it. So plain LRU eviction always takes a leaf.
class PrefixCache {
 public:
  explicit PrefixCache(const EngineLimits& limits);

  // Free pages, and cached pages that can be evicted.
  int64_t available_pages() const { return pool_.available(); }

  // Call this before planning each step. Pages that earlier steps published are readable from then on.
  void begin_step() { ++step_; }

  // Fills `table`, which must hold no pages, with the longest cached prefix of `tokens`. For a group with a
  // sliding window, only the pages inside the window at the prefix's end have to be cached. The pages are not
  // held: call `acquire` before any `append_page` or `invalidate`.
  //
  // Returns false if some of the pages are only written by the step being planned. The sequence must then
  // wait for the next step, since a step cannot reuse pages that it is still filling.
  bool find(std::span<const int32_t> tokens, PageTable& table) const;
  // By how much `acquire` would lower `available_pages`.
  int64_t evictable_pages(const PageTable& table) const;
  // Holds the pages that `find` has put into the table.
  void acquire(PageTable& table);

  // Allocates a page for the group's next block, evicting a cached page if none is free.
  void append_page(GroupPages& group);
  // Adds the pages that `tokens` fill completely to the prefix cache. The steps planned so far must compute
  // all of those tokens.
  void publish(std::span<const int32_t> tokens, PageTable& table);
  // Releases the pages that no token from `position` on attends to. No step in flight may hold an earlier
  // token.
  void slide_windows(PageTable& table, int64_t position);
  // Removes the table's pages from the cache, which makes their descendants unreachable too. Sequences that
  // hold them keep them.
  void invalidate(PageTable& table);
  // Releases all pages and empties the table. No step in flight may use it.
  void release(PageTable& table);

  // The length, in blocks, of the prefix that another table holds too.
  int32_t shared_pages(const PageTable& table) const;

 private:
  using Serial = uint64_t;
  static constexpr Serial unpublished = 0;
  // The roots of the prefix trees, which are the parents of each sequence's first page. LongRoPE's short and
  // long factors give different attention keys for the same tokens, so each has its own tree.
  static constexpr Serial short_root = 1;
  static constexpr Serial long_root = 2;

  struct Entry {
    Serial serial = unpublished;
    Serial parent = unpublished;
    int64_t step = 0;  // the step that fills the page
    uint32_t bucket = 0;
    int32_t next = no_page;  // the next page in the same hash bucket
  };

  static Serial root_of(const PageTable& table) { return table.long_context ? long_root : short_root; }
  Serial serial_of(int32_t page) const {
    return page < std::ssize(entries_) ? entries_[page].serial : unpublished;
  }
  int32_t first_visible_block(int32_t group, int64_t position) const;
  bool find_windows(PageTable& table) const;
  uint32_t bucket_of(Serial parent, std::span<const int32_t> tokens) const;
  int32_t lookup(Serial parent, std::span<const int32_t> tokens) const;
  void insert(int32_t page, Serial serial, Serial parent, std::span<const int32_t> tokens);
  void erase(int32_t page);
  void release_before(GroupPages& group, int32_t end);

  EngineLimits limits_;
  int64_t page_size_;
  PagePool pool_;
  // Indexed by group. A page outside the first group is looked up with a page's worth of the value -group in
  // place of tokens, which no real token id can equal.
  std::vector<std::vector<int32_t>> group_keys_;
  // The head of each hash bucket's chain. The bucket count is the page count, rounded up to a power of two.
  std::vector<int32_t> buckets_;
  // Both are indexed by page, and grow up to the highest page that has been published.
  std::vector<Entry> entries_;
  std::vector<int32_t> tokens_;  // [pages, page size]
  Serial last_serial_ = long_root;
  int64_t step_ = 0;
};

}  // namespace infer_dist::engine
