#include "kernels/attention/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "tests/kernels/matrix.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

// A random step, and its plan.
struct PlannedStep {
  AttentionShape shape;
  AttentionTiling tiling;
  std::vector<StepSequence> sequences;
  std::vector<int32_t> lengths;  // the true ones
  Bucket bucket;
  std::vector<std::byte> bytes;
  AttentionWork work{};

  PlannedStep(uint64_t seed, bool exact_lengths) {
    Random random(seed);
    shape = {.query_heads = random.between(1, 24),
             .head_size = 64,
             .group = random.between(1, 20),
             .page_size = 16};
    shape.group_offset = random.between(0, shape.group - 1);
    shape.kv_heads = ceil_div(shape.query_heads + shape.group_offset, shape.group);
    shape.window = seed % 3 == 0 ? random.between(1, 400) : 0;
    tiling = {8 * random.between(1, 3), random.between(1, 140), 32 * random.between(1, 4),
              random.between(1, 9), seed % 5 == 0};
    bucket.decode_only = seed % 2 == 0;
    for (bucket.sequences = random.between(1, 8); std::ssize(sequences) < bucket.sequences;) {
      const int32_t tokens = bucket.decode_only ? 1 : random.between(1, 1 << random.between(0, 6));
      const int32_t start = random.between(0, 1 << random.between(0, 12));
      sequences.push_back({.slot = 100 - static_cast<int32_t>(sequences.size()),
                           .first_token = bucket.tokens,
                           .token_count = tokens,
                           .start = exact_lengths ? start : start + random.between(0, 200)});
      lengths.push_back(start + tokens);
      bucket.tokens += tokens;
    }
    AttentionPlanner planner(shape, tiling);
    bytes.resize(planner.layout(bucket).bytes());
    // A planner is used again and again, and must keep nothing of the step before.
    planner.plan(std::span(sequences).last(1), bucket, bytes.data());
    planner.plan(sequences, bucket, bytes.data());
    work = planner.layout(bucket).view(bytes.data());
  }

  std::span<const AttentionItem> items(const int32_t* offsets, int32_t first_worker, int32_t workers) const {
    return {work.items + offsets[first_worker], work.items + offsets[first_worker + workers]};
  }
  std::span<const AttentionItem> narrow() const {
    return items(work.narrow_offsets, 0, tiling.narrow_workers);
  }
  std::span<const AttentionItem> wide() const { return items(work.wide_offsets, 0, tiling.wide_workers); }
  std::span<const AttentionItem> all() const { return {narrow().begin(), wide().end()}; }

  // In blocks of keys.
  int64_t load(std::span<const AttentionItem> some) const {
    int64_t blocks = 0;
    for (const AttentionItem& item : some) {
      const KeyRange keys = keys_of(item, lengths[item.sequence], shape.window);
      blocks += ceil_div(keys.end - keys.begin, attention_kv_block);
    }
    return blocks;
  }
};

constexpr uint64_t planned_steps = 150;

TEST(AttentionPlan, CoversEachUnmaskedPairOnce) {
  for (uint64_t seed = 0; seed < planned_steps; ++seed) {
    SCOPED_TRACE(seed);
    const PlannedStep step(seed, seed % 7 < 3);
    const AttentionShape& shape = step.shape;
    // For each token and head: the keys that it must see, of which the items so far have taken the first.
    std::vector<Range> left;
    for (size_t index = 0; index < step.sequences.size(); ++index) {
      for (int32_t end = step.lengths[index] - step.sequences[index].token_count + 1;
           end <= step.lengths[index]; ++end) {
        left.insert(left.end(), shape.query_heads,
                    {shape.window > 0 ? std::max(0, end - shape.window) : 0, end});
      }
    }
    const std::vector<Range> unmasked = left;
    for (const AttentionItem& item : step.all()) {
      const StepSequence& sequence = step.sequences.at(item.sequence);
      ASSERT_EQ(item.table_row, sequence.slot);
      ASSERT_EQ(item.tile.first_token, sequence.first_token);
      const KeyRange keys = keys_of(item, step.lengths[item.sequence], shape.window);
      ASSERT_EQ(keys.begin % attention_kv_block, 0);
      ASSERT_LE(keys.end, step.lengths[item.sequence]);
      for (int32_t row = 0; row < item.tile.rows; ++row) {
        const int32_t head = item.tile.first_head + (item.tile.first_row + row) % item.tile.heads;
        const int32_t query =
            (item.tile.first_token + (item.tile.first_row + row) / item.tile.heads) * shape.query_heads +
            head;
        ASSERT_EQ((head + shape.group_offset) / shape.group, item.kv_head);
        ASSERT_EQ(query_position(item, step.lengths[item.sequence], row) + 1, unmasked.at(query).end);
        const Range taken = intersect({keys.begin, keys.end}, unmasked[query]);
        if (taken.empty()) continue;
        ASSERT_EQ(taken.begin, left[query].begin);
        left[query].begin = taken.end;
      }
    }
    ASSERT_TRUE(std::ranges::all_of(left, &Range::empty));
  }
}

TEST(AttentionPlan, GivesEachTileOneWriterWithinTheCapacities) {
  for (uint64_t seed = 0; seed < planned_steps; ++seed) {
    SCOPED_TRACE(seed);
    const PlannedStep step(seed, false);
    const AttentionTiling& tiling = step.tiling;
    ASSERT_LE(std::ssize(step.all()), AttentionLayout(step.shape, tiling, step.bucket).item_capacity());
    ASSERT_LE(*step.work.merge_count, tiling.fixed_order ? 0 : tiling.narrow_workers);
    ASSERT_TRUE(step.wide().empty() || !(tiling.fixed_order || step.bucket.decode_only));
    for (const AttentionItem& item : step.narrow()) ASSERT_LE(item.tile.rows, tiling.narrow_rows);
    for (const AttentionItem& item : step.wide()) {
      ASSERT_LE(item.tile.rows, tiling.wide_rows);
      ASSERT_EQ(item.partial, AttentionItem::to_output);
    }

    using TileKey = std::array<int32_t, 5>;
    const auto key_of = [](const QueryTile& tile) {
      return TileKey{tile.first_token, tile.first_head, tile.heads, tile.first_row, tile.rows};
    };
    std::map<TileKey, int> writers;
    std::map<int32_t, TileKey> partials;
    for (const AttentionItem& item : step.all()) {
      writers[key_of(item.tile)] += item.partial == AttentionItem::to_output ? 1 : 0;
      if (item.partial == AttentionItem::to_output) continue;
      ASSERT_LT(item.partial, partial_capacity(tiling));
      ASSERT_TRUE(partials.emplace(item.partial, key_of(item.tile)).second);
    }
    for (const AttentionMerge& merge : std::span(step.work.merges, *step.work.merge_count)) {
      ++writers[key_of(merge.tile)];
      for (int32_t partial = merge.first_partial; partial < merge.first_partial + merge.partials; ++partial) {
        ASSERT_EQ(partials.at(partial), key_of(merge.tile));
        partials.erase(partial);
      }
    }
    ASSERT_TRUE(partials.empty());
    for (const auto& [tile, count] : writers) ASSERT_EQ(count, 1);
  }
}

TEST(AttentionPlan, BalancesTheWorkers) {
  for (uint64_t seed = 0; seed < planned_steps; ++seed) {
    SCOPED_TRACE(seed);
    const PlannedStep step(seed, true);
    if (step.tiling.fixed_order) continue;
    // Beside its blocks, a tile costs about one more to start.
    const auto tiles = std::ranges::count(step.narrow(), 0, &AttentionItem::kv_begin);
    const int64_t narrow_share = ceil_div(step.load(step.narrow()) + tiles, step.tiling.narrow_workers);
    for (int32_t worker = 0; worker < step.tiling.narrow_workers; ++worker) {
      ASSERT_LE(step.load(step.items(step.work.narrow_offsets, worker, 1)), narrow_share);
    }
    // Wide tiles stay whole, so a worker may be one tile over its share.
    int64_t longest = 0;
    for (const AttentionItem& item : step.wide()) longest = std::max(longest, step.load({&item, 1}));
    const int64_t wide_share =
        ceil_div(step.load(step.wide()) + std::ssize(step.wide()), step.tiling.wide_workers);
    for (int32_t worker = 0; worker < step.tiling.wide_workers; ++worker) {
      ASSERT_LE(step.load(step.items(step.work.wide_offsets, worker, 1)), wide_share + longest);
    }
  }
}

TEST(AttentionPlan, RefusesAStepThatOutgrowsItsBucket) {
  AttentionPlanner planner({.query_heads = 4, .kv_heads = 1, .head_size = 64, .group = 4, .page_size = 16},
                           {});
  const std::vector<StepSequence> prompt{{.token_count = 500}};
  for (const Bucket& bucket : {Bucket{8, 1, 1}, {500, 500, 1, true}}) {
    std::vector<std::byte> bytes(planner.layout(bucket).bytes());
    EXPECT_THAT([&] { planner.plan(prompt, bucket, bytes.data()); }, throws_naming("does not fit"));
  }
}

}  // namespace
}  // namespace infer_dist
