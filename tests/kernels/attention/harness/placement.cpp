#include "tests/kernels/attention/harness/placement.h"

#include <algorithm>
#include <numeric>

#include "tests/support/random.h"

namespace infer_dist::kernels {
namespace {

std::vector<int32_t> shuffled(int64_t count, uint64_t seed) {
  Dice dice(seed);
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int32_t i = 1; i < count; ++i) std::swap(order[i], order[dice.between(0, i)]);
  return order;
}

}  // namespace

PlacedTensors::PlacedTensors(const AttentionCase& problem)
    : page_size_(problem.spec.page_size), form_(problem.page_form) {
  const AttentionMask& mask = problem.spec.mask;
  for (const SequenceCase& sequence : problem.sequences) {
    sequences.push_back({.queries = sequence.queries,
                         .keys = sequence.keys + sequence.surplus,
                         .first_key = sequence.first_key});
    most_keys = std::max(most_keys, sequences.back().keys);
    const int32_t oldest = mask.top_left ? 0 : std::max(0, sequence.keys - sequence.queries - mask.left);
    live_.push_back(sequence.queries == 0 ? Range{} : Range{oldest, sequence.keys});
  }
  place_queries(problem);
  const std::vector<int32_t> rows = shuffled(std::ssize(sequences), problem.seed);
  if (page_size_ == 0) {
    place_entries(problem, rows);
  } else {
    place_pages(problem, rows);
  }
}

void PlacedTensors::place_queries(const AttentionCase& problem) {
  int32_t next = 0;
  for (int32_t index = 0; index < std::ssize(sequences); ++index) {
    AttentionSequence& sequence = sequences[index];
    const int32_t padding = problem.packing == QueryPacking::padded ? 1 + index % 3 : 0;
    if (problem.packing == QueryPacking::entries) {
      sequence.entry = index;
    } else {
      sequence.first_query = next + padding;
    }
    next = sequence.first_query + sequence.queries;
    query_entries = sequence.entry + 1;
    query_tokens = std::max<int64_t>(query_tokens, next + padding);
  }
}

void PlacedTensors::place_entries(const AttentionCase& problem, const std::vector<int32_t>& rows) {
  int32_t next = 0;
  for (size_t index = 0; index < sequences.size(); ++index) {
    AttentionSequence& sequence = sequences[index];
    sequence.cache_index =
        static_cast<int32_t>(problem.skipped_pages) + (problem.packed_keys ? 0 : rows[index]);
    if (problem.packed_keys) sequence.first_key += next;
    next = sequence.first_key + sequence.keys;
    cache_entries = std::max<int64_t>(cache_entries, sequence.cache_index + 1);
    cache_tokens = std::max<int64_t>(cache_tokens, next);
  }
}

void PlacedTensors::place_pages(const AttentionCase& problem, const std::vector<int32_t>& rows) {
  const auto pages_of = [&](size_t index, Range keys) {
    const int64_t first = sequences[index].first_key;
    return keys.empty() ? Range{}
                        : Range{(first + keys.begin) / page_size_, ceil_div(first + keys.end, page_size_)};
  };
  const auto planned = [&](size_t index) { return pages_of(index, {0, sequences[index].keys}).end; };
  const bool is_list = form_ == PageForm::host_list || form_ == PageForm::device_list;
  const bool on_host = form_ == PageForm::host_list || form_ == PageForm::host_table;

  int64_t used = 0;
  for (size_t index = 0; index < sequences.size(); ++index) {
    used += pages_of(index, live_[index]).size();
    table_width = std::max(table_width, planned(index) + 1);
  }
  page_offsets.assign(sequences.size() + 1, 0);
  for (size_t index = 0; index < sequences.size(); ++index) {
    page_offsets[rows[index] + 1] = static_cast<int32_t>(is_list ? planned(index) : table_width);
  }
  std::partial_sum(page_offsets.begin(), page_offsets.end(), page_offsets.begin());

  // The first page is left as NaN. A kernel may substitute it for a page that it must not read, and must then
  // ignore it.
  const auto unused_page = static_cast<int32_t>(problem.skipped_pages);
  const std::vector<int32_t> order = shuffled(used, problem.seed + 1);
  cache_entries = unused_page + 1 + used;
  cache_tokens = page_size_;
  pages.resize(page_offsets.back() + (is_list || sequences.empty() ? 1 : 0));
  for (size_t index = 0; index < pages.size(); ++index)
    pages[index] = index % 2 == 0 ? INT32_MAX - 7 : -1'000'000'007;
  for (size_t index = 0; index < sequences.size(); ++index) {
    const int32_t first = page_offsets[rows[index]];
    first_pages_.push_back(first);
    sequences[index].cache_index = form_ == PageForm::device_list ? first : rows[index];
    if (on_host)
      std::fill_n(pages.begin() + first, planned(index), problem.device_lengths ? unused_page : -1);
    const Range own = pages_of(index, live_[index]);
    for (int64_t page = own.begin; page < own.end; ++page)
      pages[first + page] = unused_page + 1 + order[--used];
  }
}

std::pair<int64_t, int64_t> PlacedTensors::slot(size_t sequence, int64_t key) const {
  const int64_t index = sequences[sequence].first_key + key;
  if (page_size_ == 0) return {sequences[sequence].cache_index, index};
  return {pages[first_pages_[sequence] + index / page_size_], index % page_size_};
}

AttentionBatch PlacedTensors::batch(size_t count) const {
  AttentionBatch batch{.sequences = std::span(sequences).first(count)};
  if (page_size_ > 0 && form_ == PageForm::host_table) {
    batch.page_table = dense_view(const_cast<int32_t*>(pages.data()), DType::int32,
                                  {std::ssize(pages) / table_width, table_width});
  } else if (page_size_ > 0 && form_ == PageForm::host_list) {
    batch.page_offsets = page_offsets;
    batch.page_indices = pages;
  }
  return batch;
}

}  // namespace infer_dist::kernels
