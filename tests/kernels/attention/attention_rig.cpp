#include "tests/kernels/attention/attention_rig.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/attention/decoder_op.h"
#include "kernels/attention/plan.h"
#include "tests/kernels/reference.h"

namespace infer_dist::kernels {
namespace {

// Makes the first element of every head `value`.
void set_first_elements(Matrix& heads, int32_t head_size, float value) {
  for (size_t index = 0; index < heads.values.size(); index += head_size) heads.values[index] = value;
}

}  // namespace

Bucket bucket_for(const std::vector<Piece>& pieces, int32_t padding) {
  Bucket bucket{padding, padding + static_cast<int32_t>(pieces.size()), 1};
  for (const Piece& piece : pieces) bucket.tokens += piece.tokens;
  bucket.decode_only = bucket.tokens == bucket.sequences;
  return bucket;
}

AttentionRig::AttentionRig(Rig& rig, Random& random, AttentionSetup setup)
    : rig_(rig),
      setup_(std::move(setup)),
      attention_{setup_.shape, 1 / std::sqrt(static_cast<float>(setup_.shape.head_size)), setup_.soft_cap},
      replays_(setup_.buckets.size()) {
  const AttentionShape& shape = setup_.shape;
  constexpr float shared_key_element =
      32;  // with the first element of a query, it adds the offset to a score
  query_pool_ = random.matrix(251, shape.query_heads * shape.head_size, rig.dtype(), setup_.score_deviation);
  if (setup_.score_offset != 0) {
    set_first_elements(query_pool_, shape.head_size,
                       setup_.score_offset / attention_.scale / shared_key_element);
    query_pool_.round_to(rig.dtype());
  }

  const DType cached = shape.cache_dtype(rig.dtype());
  int32_t page_count = 2;
  for (const int32_t length : setup_.lengths) page_count += ceil_div(length, shape.page_size);
  std::vector<int32_t> free_pages = random.permutation(page_count);
  const std::vector<int32_t> slots = random.permutation(static_cast<int32_t>(setup_.lengths.size()) + 1);
  for (const int32_t length : setup_.lengths) {
    const auto pages = free_pages.end() - ceil_div(length, shape.page_size);
    histories_.push_back(
        {random.matrix(length, shape.kv_heads * shape.head_size, cached),
         random.matrix(length, shape.kv_heads * shape.head_size, cached, 1, setup_.value_mean),
         {pages, free_pages.end()},
         slots[histories_.size()]});
    free_pages.erase(pages, free_pages.end());
    if (setup_.score_offset != 0)
      set_first_elements(histories_.back().k, shape.head_size, shared_key_element);
  }

  caches_ = rig.caches(shape, page_count, setup_.beyond_32_bits);
  const int64_t table_width = ceil_div(std::ranges::max(setup_.lengths), shape.page_size) + 1;
  table_ = rig.blank(matrix_type(DType::int32, per_slot, table_width), std::ssize(slots));
  lengths_ = rig.blank(integer_per(symbol::sequences),
                       std::ranges::max(setup_.buckets, {}, &Bucket::sequences).sequences);
  wide_q_ = rig.blank(matrix_type(rig.dtype(), per_token, query_pool_.columns + 8),
                      std::ranges::max(setup_.buckets, {}, &Bucket::tokens).tokens);
  op::Attention::Inputs<Operand> inputs{columns_of(wide_q_, 0, query_pool_.columns), caches_.k, caches_.v,
                                        table_, lengths_};
  if (setup_.slopes.rows > 0) inputs.alibi_slopes = rig.constant(setup_.slopes, DType::float32);
  bound_ = rig.bind(attention_, inputs, setup_.buckets);
}

Matrix AttentionRig::queries(const Piece& piece) const {
  Matrix result(piece.tokens, query_pool_.columns);
  for (int32_t token = 0; token < piece.tokens; ++token) {
    const int64_t row = (piece.sequence * 37 + piece.start + token) % query_pool_.rows;
    result.paste(query_pool_.rows_in({row, row + 1}), token, 0);
  }
  return result;
}

void AttentionRig::write_state(const std::vector<Piece>& pieces) {
  const AttentionShape& shape = setup_.shape;
  Matrix k_cache(caches_.pages, caches_.k.columns(), unwritten);
  Matrix v_cache = k_cache;
  std::vector<int32_t> table((histories_.size() + 1) * table_.columns(), unwritten_integer);
  for (const Piece& piece : pieces) {
    const History& history = histories_[piece.sequence];
    for (int32_t position = 0; position < piece.start + piece.tokens; ++position) {
      const int32_t page = history.pages[position / shape.page_size];
      table[history.slot * table_.columns() + position / shape.page_size] = caches_.first_page + page;
      if (shape.window > 0 && position <= piece.start - shape.window)
        continue;  // another may have the page now
      for (int32_t head = 0; head < shape.kv_heads; ++head) {
        const int32_t column = (head * shape.page_size + position % shape.page_size) * shape.head_size;
        std::copy_n(&history.k[position][head * shape.head_size], shape.head_size, &k_cache[page][column]);
        std::copy_n(&history.v[position][head * shape.head_size], shape.head_size, &v_cache[page][column]);
      }
    }
  }
  rig_.write(caches_.used(caches_.k), k_cache);
  rig_.write(caches_.used(caches_.v), v_cache);
  rig_.write(table_, table);
}

HostStep AttentionRig::plan(const std::vector<Piece>& pieces, const Bucket& bucket) {
  HostStep step;
  for (const Piece& piece : pieces) {
    step.sequences.push_back({.slot = histories_[piece.sequence].slot,
                              .first_token = static_cast<int32_t>(step.token_ids.size()),
                              .token_count = piece.tokens,
                              .start = piece.start + piece.overestimate,
                              .continues = piece.overestimate > 0 ? 1 : 0});
    step.token_ids.resize(step.token_ids.size() + piece.tokens);
  }
  const AttentionTiling tiling = rig_.backend().attention_tiling(setup_.shape, rig_.dtype());
  AttentionPlanner planner(attention_spec(setup_.shape, rig_.dtype()), tiling);
  const AttentionLayout layout = planner.layout(attention_capacity(sizes_of(bucket)));
  std::vector<AttentionSequence> sequences(step.sequences.size());
  std::ranges::transform(step.sequences, sequences.begin(), attention_sequence);
  // Where the plan leaves these bytes, they lead a kernel that reads them far astray.
  step.attention_plan.resize(layout.bytes(), std::byte{0x7f});
  planner.plan(sequences, layout.capacity(), step.attention_plan.data());

  const AttentionWork work = layout.view(step.attention_plan.data());
  most_splits_ = 1;
  for (const AttentionItem& item :
       std::span(work.items, work.offsets[tiling.decode_workers + tiling.prefill_workers])) {
    most_splits_ = std::max(most_splits_, item.parts);
  }
  return step;
}

Matrix AttentionRig::run(const std::vector<Piece>& pieces, const Bucket& bucket) {
  const HostStep step = plan(pieces, bucket);
  Matrix q(bucket.tokens, wide_q_.columns(), unwritten);
  std::vector<int32_t> lengths(bucket.sequences);
  for (size_t index = 0; index < pieces.size(); ++index) {
    q.paste(queries(pieces[index]), step.sequences[index].first_token, 0);
    lengths[index] = pieces[index].start + pieces[index].tokens;
  }
  write_state(pieces);
  rig_.write(wide_q_, q);
  rig_.write(lengths_, lengths);
  rig_.write(bound_->outputs[0], Matrix(bucket.tokens, query_pool_.columns, unwritten));

  const StagedLaunch launch = rig_.stage(step, bucket);
  auto& replay = replays_.at(std::ranges::find(setup_.buckets, bucket) - setup_.buckets.begin());
  if (!replay) replay = rig_.backend().capture([this, launch] { bound_->kernel(launch); });
  replay();
  rig_.finish();
  return rig_.read(bound_->outputs[0], bucket.tokens);
}

std::string AttentionRig::errors(const Matrix& output, const std::vector<Piece>& pieces) const {
  int64_t row = 0;
  for (const Piece& piece : pieces) {
    const History& history = histories_[piece.sequence];
    const Estimates expected = reference_attention(attention_, queries(piece), piece.start, history.k,
                                                   history.v, setup_.slopes, rig_.dtype());
    const std::string found = differences(output.rows_in({row, row + piece.tokens}), expected, rig_.dtype());
    if (!found.empty()) {
      const AttentionShape& shape = setup_.shape;
      return fmt::format(
          "{} heads of {} in groups of {} from {}, pages of {}, window {}; {} tokens from position {}: {}",
          shape.query_heads, shape.head_size, shape.group, shape.group_offset, shape.page_size, shape.window,
          piece.tokens, piece.start, found);
    }
    row += piece.tokens;
  }
  const std::string found =
      differences(output.rows_in({row, output.rows}), Matrix(output.rows - row, output.columns, unwritten));
  return found.empty() ? found : "padding: " + found;
}

}  // namespace infer_dist::kernels
