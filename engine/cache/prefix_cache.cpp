#include "engine/cache/prefix_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace infer_dist {

PrefixCache::PrefixCache(const EngineLimits& limits)
    : limits_(limits),
      page_size_(limits.page_size),
      pool_(limits.pages),
      buckets_(std::bit_ceil(static_cast<uint32_t>(limits.pages)), no_page) {
  for (int32_t group = 0; group < limits.cache_groups; ++group) marks_.emplace_back(page_size_, -group);
  // So that no step waits while they move. The memory is touched only as pages are published.
  entries_.reserve(limits.pages);
  tokens_.reserve(limits.pages * page_size_);
}

// The first block that the token at `position` attends to.
int32_t PrefixCache::first_seen(int32_t group, int64_t position) const {
  const int32_t window = limits_.windows()[group];
  return window == 0 ? 0 : static_cast<int32_t>(std::max<int64_t>(position - window + 1, 0) / page_size_);
}

bool PrefixCache::find(std::span<const int32_t> tokens, PageChain& chain) const {
  std::vector<int32_t>& tree = chain.groups[0].pages;
  tree.clear();
  for (Name parent = root_of(chain); std::ssize(tokens) >= page_size_; tokens = tokens.subspan(page_size_)) {
    const int32_t page = search(parent, tokens.first(page_size_));
    if (page == no_page) break;
    tree.push_back(page);
    parent = entries_[page].name;
  }
  while (!find_windows(chain)) continue;
  chain.published = static_cast<int32_t>(tree.size());
  chain.last_name = tree.empty() ? root_of(chain) : name_of(tree.back());
  const auto is_filled = [&](int32_t page) { return entries_[page].step < step_; };
  return std::ranges::all_of(chain.groups, [&](const GroupPages& group) {
    return std::all_of(group.pages.begin() + group.first, group.pages.end(), is_filled);
  });
}

// Finds the other groups' pages for those of the first. Where one is missing, it cuts those before its block.
bool PrefixCache::find_windows(PageChain& chain) const {
  std::vector<int32_t>& tree = chain.groups[0].pages;
  for (int32_t index = 1; index < limits_.cache_groups; ++index) {
    GroupPages& group = chain.groups.at(index);
    group.first = first_seen(index, std::ssize(tree) * page_size_);
    group.pages.resize(tree.size());
    for (int64_t block = group.first; block < std::ssize(tree); ++block) {
      group.pages[block] = search(name_of(tree[block]), marks_[index]);
      if (group.pages[block] != no_page) continue;
      tree.resize(block);
      return false;
    }
  }
  for (GroupPages& group : std::span(chain.groups).subspan(1))
    std::fill_n(group.pages.begin(), group.first, no_page);
  return true;
}

int64_t PrefixCache::idle_pages(const PageChain& chain) const {
  int64_t idle = 0;
  for (int32_t group = 0; group < limits_.cache_groups; ++group) {
    const std::span pages = chain.groups.at(group).pages;
    idle += std::ranges::count_if(pages.subspan(first_seen(group, chain.published * page_size_)),
                                  [&](int32_t page) { return pool_.holders(page) == 0; });
  }
  return idle;
}

// The first group's pages before its window are held for a moment too, since the next hit needs their names.
void PrefixCache::hold(PageChain& chain) {
  for (const GroupPages& group : chain.groups) {
    for (const int32_t page : std::span(group.pages).subspan(group.first)) pool_.hold(page);
  }
  slide(chain, chain.published * page_size_);
}

void PrefixCache::grow(GroupPages& group) {
  group.pages.push_back(pool_.take());
  forget(group.pages.back());
}

void PrefixCache::publish(std::span<const int32_t> tokens, PageChain& chain) {
  for (; !chain.closed && (chain.published + 1) * page_size_ <= std::ssize(tokens); ++chain.published) {
    const Name parent = chain.published == 0 ? root_of(chain) : chain.last_name;
    const std::span<const int32_t> own = tokens.subspan(chain.published * page_size_, page_size_);
    const int32_t page = chain.groups[0].pages[chain.published];
    const int32_t twin = search(parent, own);
    // After a twin of a cached page, the next would be the child of a page that this chain does not hold.
    // With several groups, twins also come of windows that were evicted, so the new page takes the old one's
    // place.
    if (page == no_page || (twin != no_page && limits_.cache_groups == 1)) {
      chain.closed = true;
      return;
    }
    chain.last_name = twin == no_page ? ++last_name_ : name_of(twin);
    if (twin != no_page) forget(twin);
    enter(page, chain.last_name, parent, own);
    for (int32_t group = 1; group < limits_.cache_groups; ++group) {
      const int32_t beside = chain.groups.at(group).pages[chain.published];
      if (beside != no_page && search(chain.last_name, marks_[group]) == no_page)
        enter(beside, ++last_name_, chain.last_name, marks_[group]);
    }
  }
}

void PrefixCache::slide(PageChain& chain, int64_t position) {
  for (int32_t group = 0; group < limits_.cache_groups; ++group)
    release_before(chain.groups.at(group), first_seen(group, position));
}

void PrefixCache::withdraw(PageChain& chain) {
  for (const GroupPages& group : chain.groups) {
    for (const int32_t page : std::span(group.pages).subspan(group.first)) forget(page);
  }
  chain.closed = true;
}

void PrefixCache::release(PageChain& chain) {
  for (auto group = chain.groups.rbegin(); group != chain.groups.rend(); ++group)
    release_before(*group, static_cast<int32_t>(group->pages.size()));
  chain = {.long_context = chain.long_context};
}

void PrefixCache::release_before(GroupPages& group, int32_t end) {
  for (int32_t block = end - 1; block >= group.first; --block) {
    const int32_t page = std::exchange(group.pages[block], no_page);
    pool_.release(page, name_of(page) != unpublished);
  }
  group.first = std::max(group.first, end);
}

int32_t PrefixCache::shared_pages(const PageChain& chain) const {
  const GroupPages& tree = chain.groups[0];
  const auto shared = [&](int32_t page) { return pool_.holders(page) > 1; };
  if (chain.published <= tree.first || !shared(tree.pages[tree.first])) return 0;
  // A twin's arrival can leave a private page among the shared ones, and then any boundary will do.
  int32_t end = chain.published;
  for (int32_t begin = tree.first + 1; begin < end;) {
    const int32_t middle = begin + (end - begin) / 2;
    if (shared(tree.pages[middle])) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return end;
}

uint32_t PrefixCache::bucket_of(Name parent, std::span<const int32_t> tokens) const {
  return XXH3_64bits_withSeed(tokens.data(), tokens.size_bytes(), parent) & (buckets_.size() - 1);
}

int32_t PrefixCache::search(Name parent, std::span<const int32_t> tokens) const {
  for (int32_t page = buckets_[bucket_of(parent, tokens)]; page != no_page; page = entries_[page].next) {
    if (entries_[page].parent == parent &&
        std::equal(tokens.begin(), tokens.end(), tokens_.begin() + page * page_size_)) {
      return page;
    }
  }
  return no_page;
}

void PrefixCache::enter(int32_t page, Name name, Name parent, std::span<const int32_t> tokens) {
  if (page >= std::ssize(entries_)) {
    entries_.resize(page + 1);
    tokens_.resize((page + 1) * page_size_);
  }
  const uint32_t bucket = bucket_of(parent, tokens);
  entries_[page] = {name, parent, step_, bucket, buckets_[bucket]};
  buckets_[bucket] = page;
  std::ranges::copy(tokens, tokens_.begin() + page * page_size_);
}

void PrefixCache::forget(int32_t page) {
  if (name_of(page) == unpublished) return;
  int32_t* link = &buckets_[entries_[page].bucket];
  while (*link != page) link = &entries_[*link].next;
  *link = entries_[page].next;
  entries_[page] = {};
}

}  // namespace infer_dist
