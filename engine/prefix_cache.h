#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/page_pool.h"

namespace infer_dist {

// A sequence's pages, in order. A page has the same index in every cache group.
struct PageChain {
  std::vector<int32_t> pages;
  int32_t published = 0;      // the leading pages, which were found in the cache or have been put there
  bool closed = false;        // no more will be
  bool long_context = false;  // as in StepSequence; the two kinds share no page
};

// Hands out pages, and finds full ones again by their tokens and all the tokens before them.
//
// The pages form a tree. Whoever holds a page holds its ancestors too, and releases them after it, so the
// page that has been idle longest is always a leaf. A hash only picks the bucket: a hit compares the tokens
// and the parent's name, which is never given twice.
class PrefixCache {
 public:
  PrefixCache(int32_t pages, int32_t page_size);

  // Free ones, and those that are cached but not held.
  int64_t available_pages() const { return pool_.available(); }

  // What has been published so far is filled by steps that run before the one that is planned from now on.
  void begin_step() { ++step_; }

  // Makes `chain`, which holds nothing, the longest run of cached pages that `tokens` begin with. It is good
  // until a chain is grown or withdrawn, unless it is held first. False if the step being planned fills some
  // of the pages, which it therefore must not read.
  bool find(std::span<const int32_t> tokens, PageChain& chain) const;
  void hold(const PageChain& chain);

  // Adds an available page, for the chain's owner to fill.
  void grow(PageChain& chain);
  // Lets others find the pages that `tokens` fill. The steps planned so far must compute all of those.
  void publish(std::span<const int32_t> tokens, PageChain& chain);
  // Nobody will find these pages again, or any that follow them. Their holders keep them.
  void withdraw(PageChain& chain);
  // Empties the chain. No step in flight may use it.
  void release(PageChain& chain);

  // How many pages another chain holds too. They are the first ones.
  int32_t shared_pages(const PageChain& chain) const;

 private:
  using Name = uint64_t;
  static constexpr Name unpublished = 0;
  static constexpr Name short_root = 1;
  static constexpr Name long_root = 2;
  static constexpr int32_t no_page = -1;

  struct Entry {
    Name name = unpublished;
    Name parent = unpublished;
    int64_t step = 0;  // in which it was published
    uint32_t bucket = 0;
    int32_t next = no_page;  // in that bucket
  };

  static Name root_of(const PageChain& chain) { return chain.long_context ? long_root : short_root; }
  Name name_of(int32_t page) const { return page < std::ssize(entries_) ? entries_[page].name : unpublished; }
  uint32_t bucket_of(Name parent, std::span<const int32_t> tokens) const;
  int32_t search(uint32_t bucket, Name parent, std::span<const int32_t> tokens) const;
  void forget(int32_t page);

  int64_t page_size_;
  PagePool pool_;
  std::vector<int32_t> buckets_;  // the first page of each; a power of two, and no fewer than the pages
  // By page, up to the highest that has been published.
  std::vector<Entry> entries_;
  std::vector<int32_t> tokens_;  // [pages, page size]
  Name last_name_ = long_root;
  int64_t step_ = 0;
};

}  // namespace infer_dist
