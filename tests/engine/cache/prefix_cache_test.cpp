#include "engine/cache/prefix_cache.h"

#include <algorithm>
#include <map>

#include "tests/support/errors.h"
#include "tests/support/random.h"

namespace infer_dist::engine {
namespace {

using Tokens = std::vector<int32_t>;

TEST(PagePool, TakesFreePagesFirstAndThenTheLeastRecentlyUsed) {
  PagePool pool(4);
  for (int32_t page = 0; page < 4; ++page) ASSERT_EQ(pool.take(), page);
  for (const int32_t page : {2, 0, 1}) pool.release(page, true);
  pool.release(3, false);
  pool.acquire(2);
  EXPECT_EQ(pool.available(), 3);
  pool.release(2, true);
  for (const int32_t page : {3, 0, 1, 2}) EXPECT_EQ(pool.take(), page);
  EXPECT_THAT([&] { pool.take(); }, throws_naming("had not counted"));
}

TEST(PagePool, APageIsAvailableOnlyAfterItsLastHolder) {
  PagePool pool(1);
  pool.acquire(pool.take());
  pool.release(0, false);
  EXPECT_EQ(pool.available(), 0);
  pool.release(0, false);
  EXPECT_EQ(pool.available(), 1);
  EXPECT_THAT([&] { pool.release(0, false); }, throws_naming("did not hold"));
}

// A prefix cache whose pages hold two tokens.
struct CacheRig {
  explicit CacheRig(int32_t pages) : cache({.page_size = 2, .pages = pages}) {}

  PageTable compute(const Tokens& tokens, bool reuse = true) {
    PageTable table;
    if (reuse) cache.find(tokens, table);
    cache.acquire(table);
    while (table.groups[0].pages.size() * 2 < tokens.size()) cache.append_page(table.groups[0]);
    cache.publish(tokens, table);
    return table;
  }
  void compute_and_release(const Tokens& tokens) {
    PageTable table = compute(tokens);
    cache.release(table);
  }
  Tokens found(const Tokens& tokens) const {
    PageTable table;
    cache.find(tokens, table);
    return table.groups[0].pages;
  }

  PrefixCache cache;
};

TEST(PrefixCache, ShortAndLongContextsShareNothing) {
  CacheRig rig(4);
  rig.compute({1, 2});
  PageTable table{.long_context = true};
  rig.cache.find(Tokens{1, 2}, table);
  EXPECT_EQ(table.published, 0);
  rig.cache.append_page(table.groups[0]);
  rig.cache.publish(Tokens{1, 2}, table);
  rig.cache.release(table);
  rig.cache.find(Tokens{1, 2}, table);
  EXPECT_EQ(table.groups[0].pages, Tokens{1});
  EXPECT_EQ(rig.found({1, 2}), Tokens{0});
}

TEST(PrefixCache, FindsWholePagesThatFollowTheSameTokens) {
  CacheRig rig(8);
  rig.compute({1, 2, 3, 4, 5});
  rig.compute({6, 7, 3, 4});
  EXPECT_EQ(rig.found({1, 2, 3, 4, 5, 6}), (Tokens{0, 1}));
  EXPECT_EQ(rig.found({6, 7, 3, 4}), (Tokens{3, 4}));
  EXPECT_EQ(rig.found({1, 2, 3}), Tokens{0});
  EXPECT_EQ(rig.found({1, 2, 3, 5}), Tokens{0});
  EXPECT_EQ(rig.found({3, 4}), Tokens{});
}

TEST(PrefixCache, WithOneBucketOnlyTheComparisonDecides) {
  CacheRig rig(1);
  rig.compute({1, 2});
  EXPECT_EQ(rig.found({1, 3}), Tokens{});
  EXPECT_EQ(rig.found({1, 2, 1, 2}), Tokens{0});
}

TEST(PrefixCache, PagesAreReadyFromTheNextStepOn) {
  CacheRig rig(4);
  rig.compute({1, 2});
  PageTable other;
  EXPECT_FALSE(rig.cache.find(Tokens{1, 2}, other));
  rig.cache.begin_step();
  EXPECT_TRUE(rig.cache.find(Tokens{1, 2}, other));
  rig.compute({1, 2, 3, 4});
  EXPECT_FALSE(rig.cache.find(Tokens{1, 2, 3, 4}, other));
  EXPECT_TRUE(rig.cache.find(Tokens{1, 2, 3, 5}, other));
}

TEST(PrefixCache, EvictsTheLeastRecentlyUsedLeaf) {
  CacheRig rig(4);
  const Tokens first{1, 1, 2, 2};
  const Tokens second{3, 3, 4, 4};
  for (const Tokens& tokens : {first, second, first}) rig.compute_and_release(tokens);
  for (const auto& expected : std::vector<std::pair<size_t, size_t>>{{2, 1}, {2, 0}, {1, 0}, {0, 0}}) {
    rig.compute({9});
    EXPECT_EQ(std::pair(rig.found(first).size(), rig.found(second).size()), expected);
  }
}

TEST(PrefixCache, ADuplicateOfACachedPageStaysPrivateWithAllThatFollows) {
  CacheRig rig(4);
  rig.compute({1, 2});
  const PageTable duplicate = rig.compute({1, 2, 3, 4}, false);
  EXPECT_EQ(rig.found({1, 2, 3, 4}), Tokens{0});
  EXPECT_EQ(rig.cache.shared_pages(duplicate), 0);
}

TEST(PrefixCache, WhatFollowsAnInvalidatedPageIsNotFoundEvenIfThePageReturns) {
  CacheRig rig(2);
  rig.compute_and_release({1, 2, 3, 4});
  PageTable table = rig.compute({1, 2});
  rig.cache.invalidate(table);
  EXPECT_EQ(rig.found({1, 2, 3, 4}), Tokens{});
  rig.cache.release(table);
  EXPECT_EQ(rig.compute({1, 2}).groups[0].pages, Tokens{0});
  EXPECT_EQ(rig.found({1, 2, 3, 4}), Tokens{0});
}

// The reference map knows each page by its whole prefix. So this fails if a parent is ever evicted before its
// child.
TEST(PrefixCache, EqualsAMapOfPrefixesUnderRandomUse) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    const int32_t pages = dice.between(5, 30);
    CacheRig rig(pages);
    std::map<int32_t, Tokens> prefixes;
    std::vector<PageTable> tables;
    for (int round = 0; round < 200; ++round) {
      while (!tables.empty() && (rig.cache.available_pages() < 5 || dice.one_in(2))) {
        const auto table = tables.begin() + dice.between(0, static_cast<int32_t>(tables.size()) - 1);
        rig.cache.release(*table);
        tables.erase(table);
      }
      Tokens tokens(dice.between(1, 10));
      for (int32_t& token : tokens) token = dice.one_in(4) ? 1 : 0;
      const Tokens& taken = tables.emplace_back(rig.compute(tokens)).groups[0].pages;
      for (size_t i = 0; i < taken.size(); ++i) {
        prefixes.erase(taken[i]);
        if (2 * i + 2 <= tokens.size()) prefixes[taken[i]].assign(tokens.data(), tokens.data() + 2 * i + 2);
      }

      for (const auto& [page, prefix] : prefixes) {
        const Tokens found = rig.found(prefix);
        ASSERT_EQ(found.size() * 2, prefix.size());
        ASSERT_EQ(found.back(), page);
      }
      std::map<int32_t, int> holders;
      for (const PageTable& table : tables) {
        for (const int32_t page : table.groups[0].pages) ++holders[page];
      }
      ASSERT_EQ(rig.cache.available_pages(), pages - std::ssize(holders));
      for (const PageTable& table : tables) {
        ASSERT_EQ(
            rig.cache.shared_pages(table),
            std::ranges::count_if(table.groups[0].pages, [&](int32_t page) { return holders[page] > 1; }));
      }
    }
  }
}

}  // namespace
}  // namespace infer_dist::engine
