#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/page_pool.h"
#include "engine/plan/limits.h"

namespace infer_dist {

// A sequence's pages in one cache group, one for each block of its tokens.
struct GroupPages {
  std::vector<int32_t> pages;
  int32_t first = 0;  // those before have left the window, and are `no_page`
};

struct PageTable {
  std::array<GroupPages, most_cache_groups> groups;
  int32_t published = 0;      // the leading blocks, which were found in the cache or have been put there
  uint64_t last_serial = 0;   // of those
  bool closed = false;        // no more will be
  bool long_context = false;  // as in StepSequence; the two kinds share no page
};

// Hands out pages, and finds full ones again by their tokens and all the tokens before them.
//
// The first group's pages form a tree, and each is the parent of its block's pages in the other groups too.
// Unless that group has a window, whoever holds a page holds its ancestors too, and releases them after it,
// so the page that has been idle longest is always a leaf. A hash only picks the bucket: a hit compares the
// tokens and the parent's serial, which never stands for other tokens.
class PrefixCache {
 public:
  explicit PrefixCache(const EngineLimits& limits);

  // Free ones, and those that are cached but not held.
  int64_t available_pages() const { return pool_.available(); }

  // What has been published so far is filled by steps that run before the one that is planned from now on.
  void begin_step() { ++step_; }

  // Makes `table`, which holds nothing, the longest run of cached blocks that `tokens` begin with, and of
  // which the windows at its end are cached too. It is good until a table is grown or withdrawn, unless it is
  // held first. False if the step being planned fills some of the pages, which it therefore must not read.
  bool find(std::span<const int32_t> tokens, PageTable& table) const;
  // How many fewer would be available after `hold`.
  int64_t evictable_pages(const PageTable& table) const;
  void acquire(PageTable& table);

  // Adds an available page, for the table's owner to fill.
  void append_page(GroupPages& group);
  // Lets others find the pages that `tokens` fill. The steps planned so far must compute all of those.
  void publish(std::span<const int32_t> tokens, PageTable& table);
  // Gives back the pages that no token from `position` on attends to. No step in flight may have an earlier
  // one.
  void slide_windows(PageTable& table, int64_t position);
  // Nobody will find these pages again, or any that follow them. Their holders keep them.
  void invalidate(PageTable& table);
  // Empties the table. No step in flight may use it.
  void release(PageTable& table);

  // The end of the first group's pages that another table holds too. They are the first ones.
  int32_t shared_pages(const PageTable& table) const;

 private:
  using Serial = uint64_t;
  static constexpr Serial unpublished = 0;
  static constexpr Serial short_root = 1;
  static constexpr Serial long_root = 2;

  struct Entry {
    Serial serial = unpublished;
    Serial parent = unpublished;
    int64_t step = 0;  // in which it was published
    uint32_t bucket = 0;
    int32_t next = no_page;  // in that bucket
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
  std::vector<std::vector<int32_t>> group_keys_;  // by group: what stands for the tokens in its pages' keys
  std::vector<int32_t> buckets_;  // the first page of each; a power of two, and no fewer than the pages
  // By page, up to the highest that has been published.
  std::vector<Entry> entries_;
  std::vector<int32_t> tokens_;  // [pages, page size]
  Serial last_serial_ = long_root;
  int64_t step_ = 0;
};

}  // namespace infer_dist
