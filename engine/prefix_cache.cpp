#include "engine/prefix_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>

namespace infer_dist {

PrefixCache::PrefixCache(int32_t pages, int32_t page_size)
    : page_size_(page_size), pool_(pages), buckets_(std::bit_ceil(static_cast<uint32_t>(pages)), no_page) {
  // So that no step waits while they move. The memory is touched only as pages are published.
  entries_.reserve(pages);
  tokens_.reserve(pages * page_size_);
}

bool PrefixCache::find(std::span<const int32_t> tokens, PageChain& chain) const {
  bool ready = true;
  chain.pages.clear();
  for (Name parent = root_of(chain); std::ssize(tokens) >= page_size_; tokens = tokens.subspan(page_size_)) {
    const std::span<const int32_t> own = tokens.first(page_size_);
    const int32_t page = search(bucket_of(parent, own), parent, own);
    if (page == no_page) break;
    chain.pages.push_back(page);
    ready = ready && entries_[page].step < step_;
    parent = entries_[page].name;
  }
  chain.published = static_cast<int32_t>(chain.pages.size());
  return ready;
}

void PrefixCache::hold(const PageChain& chain) {
  for (const int32_t page : chain.pages) pool_.hold(page);
}

void PrefixCache::grow(PageChain& chain) {
  chain.pages.push_back(pool_.take());
  forget(chain.pages.back());
}

void PrefixCache::publish(std::span<const int32_t> tokens, PageChain& chain) {
  for (; !chain.closed && (chain.published + 1) * page_size_ <= std::ssize(tokens); ++chain.published) {
    const Name parent = chain.published == 0 ? root_of(chain) : name_of(chain.pages[chain.published - 1]);
    const std::span<const int32_t> own = tokens.subspan(chain.published * page_size_, page_size_);
    const uint32_t bucket = bucket_of(parent, own);
    // After a twin of a cached page, the next would be the child of a page that this chain does not hold.
    if (parent == unpublished || search(bucket, parent, own) != no_page) {
      chain.closed = true;
      return;
    }
    const int32_t page = chain.pages[chain.published];
    if (page >= std::ssize(entries_)) {
      entries_.resize(page + 1);
      tokens_.resize((page + 1) * page_size_);
    }
    entries_[page] = {++last_name_, parent, step_, bucket, buckets_[bucket]};
    buckets_[bucket] = page;
    std::ranges::copy(own, tokens_.begin() + page * page_size_);
  }
}

void PrefixCache::withdraw(PageChain& chain) {
  for (const int32_t page : chain.pages) forget(page);
  chain.closed = true;
}

void PrefixCache::release(PageChain& chain) {
  for (auto page = chain.pages.rbegin(); page != chain.pages.rend(); ++page)
    pool_.release(*page, name_of(*page) != unpublished);
  chain = {.long_context = chain.long_context};
}

int32_t PrefixCache::shared_pages(const PageChain& chain) const {
  const auto shared = [&](int32_t page) { return pool_.holders(page) > 1; };
  if (chain.published == 0 || !shared(chain.pages.front())) return 0;
  return static_cast<int32_t>(std::ranges::partition_point(chain.pages, shared) - chain.pages.begin());
}

uint32_t PrefixCache::bucket_of(Name parent, std::span<const int32_t> tokens) const {
  return XXH3_64bits_withSeed(tokens.data(), tokens.size_bytes(), parent) & (buckets_.size() - 1);
}

int32_t PrefixCache::search(uint32_t bucket, Name parent, std::span<const int32_t> tokens) const {
  for (int32_t page = buckets_[bucket]; page != no_page; page = entries_[page].next) {
    if (entries_[page].parent == parent &&
        std::equal(tokens.begin(), tokens.end(), tokens_.begin() + page * page_size_)) {
      return page;
    }
  }
  return no_page;
}

void PrefixCache::forget(int32_t page) {
  if (name_of(page) == unpublished) return;
  int32_t* link = &buckets_[entries_[page].bucket];
  while (*link != page) link = &entries_[*link].next;
  *link = entries_[page].next;
  entries_[page] = {};
}

}  // namespace infer_dist
