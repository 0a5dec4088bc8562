#include "tests/kernels/kernel_test.h"

namespace infer_dist::kernels {
namespace {

using Integers = std::vector<int32_t>;

// Makes up steps, and keeps on the host what begin_step and map_pages should make of them.
struct StepModel {
  static constexpr int32_t slot_count = 300;
  static constexpr int32_t table_width = 128;
  static constexpr op::MapPages map{.cache_group = 1, .cache_groups = 3, .page_size = 16};
  static constexpr Bucket bucket{1600, slot_count, 1};

  std::vector<Slot> slots = std::vector<Slot>(slot_count);
  Integers table = Integers(size_t{slot_count} * table_width, unwritten_integer);
  Integers ids;
  Integers positions;
  Integers long_context;
  Integers lengths;
  Integers cache_rows;

  HostStep next_step(Random& random, int32_t sequences, int32_t most_tokens) {
    HostStep step;
    ids = positions = long_context = lengths = cache_rows = {};
    const Integers order = random.permutation(slot_count);
    for (const int32_t slot : std::span(order).first(sequences)) {
      add_sequence(step, random, slot, random.between(most_tokens / 8 + 1, most_tokens));
    }
    ids.resize(bucket.tokens, 0);
    positions.resize(bucket.tokens, 0);
    long_context.resize(bucket.tokens, 0);
    lengths.resize(bucket.sequences, 0);
    cache_rows.resize(bucket.tokens, -1);
    return step;
  }

  void add_sequence(HostStep& step, Random& random, int32_t slot, int32_t tokens) {
    // Either it goes on from the slot's length, which the host overestimates, or the host names the start.
    const bool continues = random.between(0, 1) == 1;
    const int32_t start = continues ? slots[slot].length : random.between(0, slots[slot].length);
    const auto first_page = static_cast<int32_t>(ceil_div(start, map.page_size));
    const StepSequence& sequence = step.sequences.emplace_back(
        StepSequence{.slot = slot,
                     .first_token = static_cast<int32_t>(ids.size()),
                     .token_count = tokens,
                     .start = continues ? start + random.between(0, 3) : start,
                     .continues = continues ? 1 : 0,
                     .first_page = first_page,
                     .page_count = static_cast<int32_t>(ceil_div(start + tokens, map.page_size)) - first_page,
                     .first_new_page = static_cast<int32_t>(step.new_pages.size() / map.cache_groups),
                     .long_context = slot % 2});
    const auto pages = std::span(table).subspan(size_t{table_width} * slot, table_width);
    for (int32_t entry = 0; entry < sequence.page_count * map.cache_groups; ++entry) {
      step.new_pages.push_back(random.between(0, 1 << 26));
      if (entry % map.cache_groups == map.cache_group)
        pages[first_page + entry / map.cache_groups] = step.new_pages.back();
    }
    for (int32_t position = start; position < start + tokens; ++position) {
      const bool from_slot = continues && position == start;
      ids.push_back(from_slot ? slots[slot].token : random.between(0, 150000));
      step.token_ids.push_back(from_slot ? token_in_slot : ids.back());
      positions.push_back(position);
      long_context.push_back(slot % 2);
      cache_rows.push_back(pages[position / map.page_size] * map.page_size + position % map.page_size);
    }
    lengths.push_back(slots[slot].length = start + tokens);
  }

  Integers slot_words() const {
    Integers words;
    for (const Slot& slot : slots) words.insert(words.end(), {slot.token, slot.length});
    return words;
  }
};

using StepKernel = KernelTest;

TEST_P(StepKernel, FollowsSlotsAndPagesThroughOneCapturedLaunch) {
  StepModel model;
  for (Slot& slot : model.slots) slot.token = random().between(0, 150000);
  const Bucket bucket = StepModel::bucket;
  const Operand slots = rig().slots(model.slots);
  const Operand table = rig().integers(model.table, per_slot, StepModel::table_width);
  const BoundOp begin = rig().bind(op::BeginStep{}, {slots}, {bucket});
  const BoundOp map = rig().bind(StepModel::map, {table, begin.outputs[3]}, {bucket});
  const StagedLaunch launch = rig().stage({}, bucket);
  const auto replay = rig().backend().capture([&] {
    begin.kernel(launch);
    map.kernel(launch);
  });

  for (const auto& [sequences, most_tokens] :
       {std::pair(300, 5), {2, 1}, {40, 40}, {1, 1500}, {300, 1}, {3, 20}}) {
    SCOPED_TRACE(fmt::format("{} sequences of up to {} tokens", sequences, most_tokens));
    rig().stage(model.next_step(random(), sequences, most_tokens), bucket);
    replay();
    rig().finish();
    ASSERT_EQ(rig().read<int32_t>(begin.outputs[0], bucket.tokens), model.ids);
    ASSERT_EQ(rig().read<int32_t>(begin.outputs[1], bucket.tokens), model.positions);
    ASSERT_EQ(rig().read<int32_t>(begin.outputs[2], bucket.tokens), model.long_context);
    ASSERT_EQ(rig().read<int32_t>(begin.outputs[3], bucket.sequences), model.lengths);
    ASSERT_EQ(rig().read<int32_t>(slots, 2 * StepModel::slot_count), model.slot_words());
    ASSERT_EQ(rig().read<int32_t>(table, std::ssize(model.table)), model.table);
    ASSERT_EQ(rig().read<int32_t>(map.outputs[1], bucket.tokens), model.cache_rows);
  }
}

TEST_P(StepKernel, EmbedsItsOwnIdsAndGivesZerosForOthers) {
  const Integers ids{100, 149, 99, 150, 0, 123, 123, 1 << 30};
  for (const DType stored : {DType::bfloat16, DType::float16, DType::float32}) {
    if (stored != dtype() && !GetParam().is_cpu()) continue;
    const Matrix table = random().matrix(50, width(2101), stored);
    Matrix expected(std::ssize(ids), table.columns);
    for (const int32_t row : {0, 1, 5, 6})
      expected.paste(table.rows_in({ids[row] - 100, ids[row] - 99}), row, 0);
    const op::Embedding::Inputs<Operand> inputs{rig().integers(ids, per_token),
                                                rig().constant(table, stored)};
    EXPECT_EQ(errors(rig().run(op::Embedding{dtype(), 100}, inputs, expected.rows)[0], expected), "");
  }
}

TEST_P(StepKernel, SelectsRowsAndZeroesThePadding) {
  const Bucket bucket{30, 8, 8};
  const Matrix x = noise(bucket.tokens, width(2101));
  const BoundOp select = rig().bind(op::SelectRows{}, {rig().view(x)}, {bucket});
  for (const Integers& picked : {Integers{0, 1, 2, 9, 11, 20, 28, 29}, {17, 4, 17}, {}}) {
    HostStep step{.token_ids = Integers(bucket.tokens), .sampling_held_back = true};
    Matrix expected(bucket.logit_rows, x.columns);
    for (const int32_t token : picked) {
      expected.paste(x.rows_in({token, token + 1}), std::ssize(step.rows), 0);
      step.rows.push_back({.token_index = token});
    }
    rig().run(select, rig().stage(step, bucket));
    EXPECT_EQ(errors(select.outputs[0], expected), "") << picked.size() << " rows";
  }
}

TEST_P(StepKernel, JoinsShardsOfThePaddedSize) {
  constexpr int32_t ranks = 3;
  const std::vector<Bucket> buckets{{16, 16, 9}, {16, 16, 2}};
  const Matrix shards = noise(ranks * 9, width(1001));
  const Operand logits = with_rows(rig().constant(shards, DType::float32), {symbol::logit_rows, ranks});
  for (const Operand& input : {rig().view(shards, logits.rows()), logits}) {
    const BoundOp join = rig().bind(op::JoinShards{ranks}, {input}, buckets);
    for (const Bucket& bucket : buckets) {
      const int64_t rows = bucket.logit_rows;
      Matrix expected(rows, ranks * shards.columns);
      for (int32_t rank = 0; rank < ranks; ++rank) {
        expected.paste(shards.rows_in({rank * rows, (rank + 1) * rows}), 0, rank * shards.columns);
      }
      rig().run(join, rig().stage({.rows = std::vector<StepRow>(rows - 1)}, bucket));
      EXPECT_EQ(errors(join.outputs[0], expected.rows_in({0, rows - 1})), "") << rows << " rows";
    }
  }
}

TEST_P(StepKernel, JoinsUnevenHeadsWithoutTheirSpareRoom) {
  constexpr int64_t rows = 5;
  const int64_t head = width(5);
  const Matrix heads = noise(rows, 7 * head);
  Matrix shards(3 * rows, 3 * head, unwritten);
  for (const auto& [rank, first, end] : {std::tuple(0, 0, 2), {1, 2, 4}, {2, 4, 7}})
    shards.paste(heads.part({0, rows}, {first * head, end * head}), rank * rows, 0);
  const Operand joined = rig().run(op::JoinShards{3, 7}, {rig().view(shards, {symbol::tokens, 3})}, rows)[0];
  EXPECT_EQ(errors(joined, heads), "");
}

INFER_DIST_TEST_ON(StepKernel, backend_cases());

}  // namespace
}  // namespace infer_dist::kernels
