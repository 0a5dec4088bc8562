#include "kernels/attention/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "kernels/attention/trace.h"
#include "tests/kernels/matrix.h"
#include "tests/support/errors.h"

namespace infer_dist::kernels {
namespace {

constexpr AttentionSpec llama_heads{
    .query_heads = 32, .kv_heads = 8, .head_size = 128, .value_size = 128, .group = 4, .mask = {.right = 0}};
constexpr AttentionTiling one_launch{
    .block_keys = 128, .decode_rows = 64, .decode_workers = 132, .prefill_workers = 0};

struct PlannedStep {
  AttentionSpec spec;
  AttentionTiling tiling;
  std::vector<AttentionSequence> sequences;
  std::vector<int32_t> lengths;  // the true KV lengths
  AttentionCapacity capacity{.decode_only = true};
  std::vector<std::byte> bytes;
  AttentionWork work{};

  void add(int32_t count, int32_t queries, int32_t keys, int32_t overestimate = 0) {
    for (int32_t i = 0; i < count; ++i) {
      sequences.push_back({.first_query = capacity.queries,
                           .queries = queries,
                           .keys = keys + overestimate,
                           .cache_index = 100 + capacity.sequences++});
      lengths.push_back(keys);
      capacity.queries += queries;
      capacity.decode_only = capacity.decode_only && queries <= 1;
    }
  }

  void plan() {
    AttentionPlanner planner(spec, tiling);
    bytes.resize(layout().bytes(), std::byte{0x7f});
    // Plan another step first: a planner is reused, and must keep nothing from it.
    planner.plan(std::span(sequences).last(1), capacity, bytes.data());
    const int64_t used = planner.plan(sequences, capacity, bytes.data());
    ASSERT_LE(used, std::ssize(bytes));
    std::fill(bytes.begin() + used, bytes.end(), std::byte{0x7f});
    work = layout().view(bytes.data());
  }

  AttentionLayout layout() const { return {spec, tiling, capacity}; }
  std::span<const AttentionItem> items(int32_t first_worker, int32_t workers) const {
    return {work.items + work.offsets[first_worker], work.items + work.offsets[first_worker + workers]};
  }
  std::span<const AttentionItem> all() const {
    return items(0, tiling.decode_workers + tiling.prefill_workers);
  }
  KeyRange keys(const AttentionItem& item) const {
    return keys_of(spec.mask, item, lengths.at(item.sequence));
  }

  // The busiest worker's number of key blocks, divided by the mean.
  double imbalance() const {
    std::vector<int64_t> loads(tiling.decode_workers);
    int64_t total = 0;
    for (int32_t worker = 0; worker < tiling.decode_workers; ++worker) {
      for (const AttentionItem& item : items(worker, 1)) {
        loads[worker] += ceil_div(keys(item).end - keys(item).begin, tiling.block_keys);
      }
      total += loads[worker];
    }
    return static_cast<double>(std::ranges::max(loads) * tiling.decode_workers) / static_cast<double>(total);
  }
};

PlannedStep random_step(uint64_t seed) {
  Random random(seed);
  const auto one_in = [&](int32_t count) { return random.between(1, count) == 1; };
  const auto up_to = [&](int32_t bits) { return random.between(0, 1 << random.between(0, bits)); };
  PlannedStep step;
  AttentionSpec& spec = step.spec;
  spec = {.query_heads = random.between(1, 24),
          .head_size = 64,
          .value_size = 64,
          .group = random.between(1, 20)};
  spec.group_offset = random.between(0, spec.group - 1);
  spec.kv_heads = ceil_div(spec.query_heads + spec.group_offset, spec.group);
  if (one_in(3)) spec.mask.left = up_to(10);
  if (!one_in(4)) spec.mask.right = one_in(3) ? up_to(8) : 0;
  spec.mask.top_left = one_in(4);
  step.tiling = {.block_keys = 64 << random.between(0, 1),
                 .decode_rows = 8 * random.between(1, 4),
                 .decode_workers = 1 + up_to(8),
                 .prefill_rows = 32 * random.between(1, 4),
                 .prefill_workers = one_in(2) ? 0 : random.between(1, 9),
                 .merges_prefill_tiles = one_in(2)};
  if (one_in(3)) {
    step.tiling.order = step.tiling.prefill_workers == 0 ? AttentionOrder::segments : AttentionOrder::whole;
  } else if (one_in(4)) {
    step.tiling.splits = random.between(1, 9);
  }
  const bool decodes = one_in(3);
  const bool exact = one_in(2);
  for (int32_t left = random.between(1, 8); left > 0; --left) {
    step.add(1, up_to(decodes ? 0 : 6), up_to(14), exact ? 0 : random.between(0, 200));
  }
  step.plan();
  return step;
}

constexpr uint64_t planned_steps = 400;

TEST(AttentionPlan, CoversEachUnmaskedPairOnce) {
  for (uint64_t seed = 0; seed < planned_steps; ++seed) {
    SCOPED_TRACE(seed);
    const PlannedStep step = random_step(seed);
    const AttentionSpec& spec = step.spec;
    // For each query and head: the keys that it must see, and those that the items give it.
    std::vector<Range> unmasked;
    for (size_t index = 0; index < step.sequences.size(); ++index) {
      const int64_t queries = step.sequences[index].queries;
      for (int64_t query = 0; query < queries; ++query) {
        const int64_t position = spec.mask.top_left ? query : step.lengths[index] - queries + query;
        unmasked.insert(
            unmasked.end(), spec.query_heads,
            intersect({position - spec.mask.left, position + spec.mask.right + 1}, {0, step.lengths[index]}));
      }
    }
    std::vector<std::vector<Range>> given(unmasked.size());
    for (const AttentionItem& item : step.all()) {
      const AttentionSequence& sequence = step.sequences.at(item.sequence);
      const int32_t length = step.lengths[item.sequence];
      ASSERT_EQ(item.place.cache_index, sequence.cache_index);
      ASSERT_EQ(item.kv_begin % step.tiling.block_keys, 0);
      const KeyRange visited = step.keys(item);
      ASSERT_LE(visited.end, length);
      for (int32_t row = 0; row < item.rows; ++row) {
        ASSERT_LT(item.query_of(row), sequence.queries);
        ASSERT_EQ((item.head_of(row) + spec.group_offset) / spec.group, item.kv_head);
        const KeyRange seen =
            visible_keys(spec.mask, item, length, query_position(spec.mask, item, length, row));
        given.at((item.place.first_query + item.query_of(row)) * spec.query_heads + item.head_of(row))
            .push_back(intersect({seen.begin, seen.end}, {visited.begin, visited.end}));
      }
    }
    for (size_t row = 0; row < given.size(); ++row) {
      ASSERT_FALSE(given[row].empty()) << "even a row without keys has to be written";
      std::erase_if(given[row], [](const Range& keys) { return keys.empty(); });
      std::ranges::sort(given[row], {}, &Range::begin);
      int64_t next = unmasked[row].begin;
      for (const Range& keys : given[row]) ASSERT_EQ(keys.begin, std::exchange(next, keys.end));
      ASSERT_EQ(next, unmasked[row].end);
    }
  }
}

TEST(AttentionPlan, GivesEachPartItsOwnPlaceWithinTheCapacities) {
  int split_tiles = 0;
  for (uint64_t seed = 0; seed < planned_steps; ++seed) {
    SCOPED_TRACE(seed);
    const PlannedStep step = random_step(seed);
    const AttentionTiling& tiling = step.tiling;
    ASSERT_EQ(*step.work.sequence_count, std::ssize(step.sequences));
    const bool all_decode = tiling.order == AttentionOrder::whole || step.capacity.decode_only;
    for (const AttentionItem& item : step.items(0, tiling.decode_workers)) {
      ASSERT_LE(item.rows,
                tiling.prefill_workers == 0 && !all_decode ? tiling.prefill_rows : tiling.decode_rows);
    }
    for (const AttentionItem& item : step.items(tiling.decode_workers, tiling.prefill_workers)) {
      ASSERT_FALSE(all_decode);
      ASSERT_LE(item.rows, tiling.prefill_rows);
      ASSERT_TRUE(item.parts == 1 || tiling.merges_prefill_tiles);
    }

    std::map<std::array<int32_t, 3>, std::vector<AttentionItem>> tiles;
    for (const AttentionItem& item : step.all())
      tiles[{item.sequence, item.kv_head, item.first_row}].push_back(item);
    std::vector<bool> written(step.layout().partial_rows());
    std::set<int32_t> counters;
    for (auto& [tile, parts] : tiles) {
      std::ranges::sort(parts, {}, &AttentionItem::kv_begin);
      for (int32_t index = 0; index < std::ssize(parts); ++index) {
        const AttentionItem& item = parts[index];
        ASSERT_EQ(item.part, index);
        ASSERT_EQ(item.parts, std::ssize(parts));
        ASSERT_EQ(item.counter, parts[0].counter);
        ASSERT_EQ(item.first_partial, parts[0].first_partial);
        if (tiling.order == AttentionOrder::segments && index > 0) {
          ASSERT_EQ(item.kv_begin, segment_end(item.kv_begin - 1));
          ASSERT_LE(step.keys(item).end, segment_end(item.kv_begin));
        }
        for (int32_t row = 0; row < item.rows && item.parts > 1; ++row) {
          ASSERT_FALSE(written.at(item.partial_of(row)));
          written[item.partial_of(row)] = true;
        }
      }
      if (parts.size() == 1) continue;
      ++split_tiles;
      ASSERT_NE(tiling.order, AttentionOrder::whole);
      ASSERT_LT(parts[0].counter, step.layout().split_capacity());
      ASSERT_TRUE(counters.insert(parts[0].counter).second);
      ASSERT_EQ(step.work.arrivals[parts[0].counter], 0);
    }
  }
  EXPECT_GT(split_tiles, 100);
}

TEST(AttentionPlan, BalancesSkewedDecodingAndLongPrefills) {
  struct Batch {
    int32_t count, queries, keys;
  };
  const std::vector<std::vector<Batch>> steps = {{{1, 1, 32768}},    {{1, 1, 65536}, {63, 1, 1024}},
                                                 {{17, 1, 4096}},    {{256, 4, 1500}},
                                                 {{16, 1024, 1024}}, {{1, 4096, 8192}},
                                                 {{1, 64, 100000}}};
  for (size_t index = 0; index < steps.size(); ++index) {
    PlannedStep step{llama_heads, one_launch};
    for (const Batch& batch : steps[index]) step.add(batch.count, batch.queries, batch.keys);
    step.plan();
    EXPECT_LT(step.imbalance(), 1.1) << "step " << index;
    if (!step.capacity.decode_only) continue;
    step.tiling.order = AttentionOrder::segments;
    step.plan();
    EXPECT_LT(step.imbalance(), 1.25) << "step " << index << " in segments";
  }
}

TEST(AttentionPlan, CutsAsOftenAsTheCallerSays) {
  for (const int32_t splits : {1, 3, 40}) {
    PlannedStep step{llama_heads, one_launch};
    step.tiling.splits = splits;
    step.add(50, 2, 10000);
    step.add(1, 1, 200);
    step.plan();
    for (const AttentionItem& item : step.all()) {
      ASSERT_EQ(item.parts, item.sequence < 50 ? splits : std::min(splits, 2));
    }
  }
}

TEST(AttentionPlan, SpreadsPrefillOverTheWholeOfAMixedLaunch) {
  PlannedStep step{llama_heads, one_launch};
  step.add(1, 2048, 2048);
  step.add(128, 1, 2048);
  step.plan();
  for (const bool at_end : {false, true}) {
    int32_t prefilling = 0;
    for (int32_t worker = 0; worker < one_launch.decode_workers; ++worker) {
      const auto items = step.items(worker, 1);
      prefilling += (at_end ? items.back() : items.front()).sequence == 0 ? 1 : 0;
    }
    EXPECT_GT(prefilling, 10);
    EXPECT_LT(prefilling, 66);
  }
}

TEST(AttentionPlan, RefusesAStepThatOutgrowsItsCapacity) {
  AttentionPlanner planner(llama_heads, {});
  const std::vector<AttentionSequence> prompt{{.queries = 500, .keys = 500}};
  for (const AttentionCapacity& capacity : {AttentionCapacity{8, 1}, {500, 0}, {500, 500, true}}) {
    std::vector<std::byte> bytes(planner.layout(capacity).bytes());
    EXPECT_THAT([&] { planner.plan(prompt, capacity, bytes.data()); }, throws_naming("does not fit"));
  }
}

TEST(AttentionTrace, HasTwoSlicesForEachItemThatRan) {
  PlannedStep step{llama_heads, one_launch};
  step.add(1, 64, 64);
  step.add(1, 1, 5000);
  step.plan();
  std::vector<ItemTimes> times(step.layout().item_capacity(), {7000, 9500, 10000});
  times[0] = {};
  const auto trace = nlohmann::json::parse(attention_trace(step.work, step.tiling, times));
  std::map<std::string, size_t> slices;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X") continue;
    const std::string name = event.at("name");
    ++slices[name];
    const bool attends = name == "decode" || name == "prefill";
    EXPECT_EQ(event.at("ts"), attends ? 0 : 2.5);
    EXPECT_EQ(event.at("dur"), attends ? 2.5 : 0.5);
    EXPECT_EQ(event.at("args").at("sequence") == 0, name == "prefill" || name == "store");
  }
  EXPECT_EQ(slices["decode"] + slices["prefill"], step.all().size() - 1);
  EXPECT_EQ(slices["merge"] + slices["store"], step.all().size() - 1);
}

}  // namespace
}  // namespace infer_dist::kernels
