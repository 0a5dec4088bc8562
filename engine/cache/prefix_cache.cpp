#include "engine/cache/prefix_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace infer_dist::engine {

PrefixCache::PrefixCache(const EngineLimits& limits)
    : limits_(limits),
      page_size_(limits.page_size),
      pool_(limits.pages),
      buckets_(std::bit_ceil(static_cast<uint32_t>(limits.pages)), no_page) {
  for (int32_t group = 0; group < limits.cache_groups; ++group) group_keys_.emplace_back(page_size_, -group);
  // Reserved so that no step has to wait for a reallocation. The memory is touched only as pages are
  // published.
  entries_.reserve(limits.pages);
  tokens_.reserve(limits.pages * page_size_);
}

// The first block that the token at `position` attends to.
int32_t PrefixCache::first_visible_block(int32_t group, int64_t position) const {
  const int32_t window = limits_.windows()[group];
  return window == 0 ? 0 : static_cast<int32_t>(std::max<int64_t>(position - window + 1, 0) / page_size_);
}

bool PrefixCache::find(std::span<const int32_t> tokens, PageTable& table) const {
  std::vector<int32_t>& tree = table.groups[0].pages;
  tree.clear();
  for (Serial parent = root_of(table); std::ssize(tokens) >= page_size_;
       tokens = tokens.subspan(page_size_)) {
    const int32_t page = lookup(parent, tokens.first(page_size_));
    if (page == no_page) break;
    tree.push_back(page);
    parent = entries_[page].serial;
  }
  while (!find_windows(table)) continue;
  table.published = static_cast<int32_t>(tree.size());
  table.last_serial = tree.empty() ? root_of(table) : serial_of(tree.back());
  const auto is_filled = [&](int32_t page) { return entries_[page].step < step_; };
  return std::ranges::all_of(table.groups, [&](const GroupPages& group) {
    return std::all_of(group.pages.begin() + group.first, group.pages.end(), is_filled);
  });
}

// Looks up the other groups' pages for the prefix found in the first group. If one is missing, this cuts the
// prefix before that block and returns false. The caller then tries again, since the shorter prefix's sliding
// windows cover earlier blocks.
bool PrefixCache::find_windows(PageTable& table) const {
  std::vector<int32_t>& tree = table.groups[0].pages;
  for (int32_t index = 1; index < limits_.cache_groups; ++index) {
    GroupPages& group = table.groups.at(index);
    group.first = first_visible_block(index, std::ssize(tree) * page_size_);
    group.pages.resize(tree.size());
    for (int64_t block = group.first; block < std::ssize(tree); ++block) {
      group.pages[block] = lookup(serial_of(tree[block]), group_keys_[index]);
      if (group.pages[block] != no_page) continue;
      tree.resize(block);
      return false;
    }
  }
  for (GroupPages& group : std::span(table.groups).subspan(1))
    std::fill_n(group.pages.begin(), group.first, no_page);
  return true;
}

int64_t PrefixCache::evictable_pages(const PageTable& table) const {
  int64_t evictable = 0;
  for (int32_t group = 0; group < limits_.cache_groups; ++group) {
    const std::span pages = table.groups.at(group).pages;
    evictable +=
        std::ranges::count_if(pages.subspan(first_visible_block(group, table.published * page_size_)),
                              [&](int32_t page) { return pool_.ref_count(page) == 0; });
  }
  return evictable;
}

// If the first group has a sliding window, its pages before the window are acquired and then released again.
// That marks them as recently used, which matters because a later lookup has to walk the prefix tree through
// them.
void PrefixCache::acquire(PageTable& table) {
  for (const GroupPages& group : table.groups) {
    for (const int32_t page : std::span(group.pages).subspan(group.first)) pool_.acquire(page);
  }
  slide_windows(table, table.published * page_size_);
}

void PrefixCache::append_page(GroupPages& group) {
  group.pages.push_back(pool_.take());
  erase(group.pages.back());
}

void PrefixCache::publish(std::span<const int32_t> tokens, PageTable& table) {
  for (; !table.closed && (table.published + 1) * page_size_ <= std::ssize(tokens); ++table.published) {
    const Serial parent = table.published == 0 ? root_of(table) : table.last_serial;
    const std::span<const int32_t> own = tokens.subspan(table.published * page_size_, page_size_);
    const int32_t page = table.groups[0].pages[table.published];
    const int32_t duplicate = lookup(parent, own);
    // A sequence may have computed a page that is cached already, as when it scores its prompt. With one
    // group, that page and all later ones stay private: they would be children of a page that this table does
    // not hold. With several groups, a block is also recomputed when only its sliding-window pages were
    // evicted, and those must get back into the cache. So the new page replaces the cached one, and inherits
    // its serial number to keep the descendants reachable.
    if (page == no_page || (duplicate != no_page && limits_.cache_groups == 1)) {
      table.closed = true;
      return;
    }
    table.last_serial = duplicate == no_page ? ++last_serial_ : serial_of(duplicate);
    if (duplicate != no_page) erase(duplicate);
    insert(page, table.last_serial, parent, own);
    for (int32_t group = 1; group < limits_.cache_groups; ++group) {
      const int32_t group_page = table.groups.at(group).pages[table.published];
      if (group_page != no_page && lookup(table.last_serial, group_keys_[group]) == no_page)
        insert(group_page, ++last_serial_, table.last_serial, group_keys_[group]);
    }
  }
}

void PrefixCache::slide_windows(PageTable& table, int64_t position) {
  for (int32_t group = 0; group < limits_.cache_groups; ++group)
    release_before(table.groups.at(group), first_visible_block(group, position));
}

void PrefixCache::invalidate(PageTable& table) {
  for (const GroupPages& group : table.groups) {
    for (const int32_t page : std::span(group.pages).subspan(group.first)) erase(page);
  }
  table.closed = true;
}

void PrefixCache::release(PageTable& table) {
  for (auto group = table.groups.rbegin(); group != table.groups.rend(); ++group)
    release_before(*group, static_cast<int32_t>(group->pages.size()));
  table = {.long_context = table.long_context};
}

void PrefixCache::release_before(GroupPages& group, int32_t end) {
  for (int32_t block = end - 1; block >= group.first; --block) {
    const int32_t page = std::exchange(group.pages[block], no_page);
    pool_.release(page, serial_of(page) != unpublished);
  }
  group.first = std::max(group.first, end);
}

int32_t PrefixCache::shared_pages(const PageTable& table) const {
  const GroupPages& tree = table.groups[0];
  const auto shared = [&](int32_t page) { return pool_.ref_count(page) > 1; };
  if (table.published <= tree.first || !shared(tree.pages[tree.first])) return 0;
  // Binary search for the first private page. When `publish` replaces a duplicate, a private page can end up
  // among shared ones. The search then finds just one of the boundaries, which is good enough for
  // PageForecast.
  int32_t end = table.published;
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

uint32_t PrefixCache::bucket_of(Serial parent, std::span<const int32_t> tokens) const {
  return XXH3_64bits_withSeed(tokens.data(), tokens.size_bytes(), parent) & (buckets_.size() - 1);
}

int32_t PrefixCache::lookup(Serial parent, std::span<const int32_t> tokens) const {
  for (int32_t page = buckets_[bucket_of(parent, tokens)]; page != no_page; page = entries_[page].next) {
    if (entries_[page].parent == parent &&
        std::equal(tokens.begin(), tokens.end(), tokens_.begin() + page * page_size_)) {
      return page;
    }
  }
  return no_page;
}

void PrefixCache::insert(int32_t page, Serial serial, Serial parent, std::span<const int32_t> tokens) {
  if (page >= std::ssize(entries_)) {
    entries_.resize(page + 1);
    tokens_.resize((page + 1) * page_size_);
  }
  const uint32_t bucket = bucket_of(parent, tokens);
  entries_[page] = {serial, parent, step_, bucket, buckets_[bucket]};
  buckets_[bucket] = page;
  std::ranges::copy(tokens, tokens_.begin() + page * page_size_);
}

void PrefixCache::erase(int32_t page) {
  if (serial_of(page) == unpublished) return;
  int32_t* link = &buckets_[entries_[page].bucket];
  while (*link != page) link = &entries_[*link].next;
  *link = entries_[page].next;
  entries_[page] = {};
}

}  // namespace infer_dist::engine
