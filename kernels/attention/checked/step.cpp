#include "kernels/attention/checked/step.h"

#include <algorithm>
#include <tuple>

#include "core/base/error.h"
#include "kernels/attention/spec.h"

namespace infer_dist::kernels {
namespace {

void check_sequence(size_t index, const AttentionSequence& sequence) {
  const auto require = [&](const char* field, int32_t value, int32_t most) {
    if (value < 0 || value > most) {
      throw InputError("sequences[{}].{} is {}, not from 0 to {}", index, field, value, most);
    }
  };
  require("entry", sequence.entry, INT32_MAX);
  require("cache_index", sequence.cache_index, INT32_MAX);
  require("queries", sequence.queries, longest_sequence);
  require("keys", sequence.keys, longest_sequence);
  // Leave headroom, since the kernels add lengths and tile sizes to these in 32 bits.
  require("first_query", sequence.first_query, INT32_MAX - 2 * longest_sequence);
  require("first_key", sequence.first_key, INT32_MAX - 2 * longest_sequence);
}

void refuse_shared_rows(std::span<const AttentionSequence> sequences) {
  std::vector<size_t> order;
  for (size_t index = 0; index < sequences.size(); ++index) {
    if (sequences[index].queries > 0) order.push_back(index);
  }
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(sequences[index].entry, sequences[index].first_query, index);
  });
  const auto clash = std::ranges::adjacent_find(order, [&](size_t a, size_t b) {
    return sequences[a].entry == sequences[b].entry &&
           sequences[a].first_query + sequences[a].queries > sequences[b].first_query;
  });
  if (clash != order.end()) {
    throw InputError("the query rows of sequences {} and {} overlap", clash[0], clash[1]);
  }
}

// The columns of its page table row that a sequence with KV length `keys` may read or append to.
Range pages_in_use(const AttentionSpec& spec, const AttentionSequence& sequence, int32_t keys) {
  if (keys == 0 || sequence.queries == 0) return {};
  const int64_t first =
      spec.mask.top_left ? 0 : std::max<int64_t>(0, int64_t{keys} - sequence.queries - spec.mask.left);
  return {(sequence.first_key + first) / spec.page_size, ceil_div(sequence.first_key + keys, spec.page_size)};
}

void add_needs(const AttentionSpec& spec, const AttentionSequence& sequence, CheckedStep& step) {
  PlanNeeds& needs = step.needs;
  if (sequence.queries == 0) return;
  needs.raise(Need::query_entries, sequence.entry + int64_t{1});
  needs.raise(Need::query_tokens, sequence.first_query + sequence.queries);
  needs.raise(Need::surplus_queries, sequence.queries - sequence.keys);
  if (sequence.keys == 0) return;
  needs.raise(Need::keys, sequence.keys);
  if (spec.page_size == 0) {
    needs.raise(Need::cache_entries, sequence.cache_index + int64_t{1});
    needs.raise(Need::cache_tokens, sequence.first_key + sequence.keys);
  } else if (!step.has_pages) {
    const int64_t pages = pages_in_use(spec, sequence, sequence.keys).end;
    needs.raise(Need::pages, 1);
    needs.raise(Need::table_rows, sequence.cache_index + int64_t{1});
    needs.raise(Need::table_columns, pages);
    needs.raise(Need::list_length, sequence.cache_index + pages);
  }
}

// The caller's page indices on the host, given as a table or as CSR.
class PageRows {
 public:
  explicit PageRows(const AttentionBatch& batch) : batch_(batch), table_(batch.page_table) {
    const auto offsets = batch.page_offsets;
    if (table_.present()) {
      if (is_list()) throw InputError("page_table and page_offsets are both given, but only one can be");
      if (table_.dtype != DType::int32 || reinterpret_cast<uintptr_t>(table_.data) % sizeof(int32_t) != 0) {
        throw InputError("page_table is not an aligned array of int32");
      }
      if (table_.shape[0] < 0 || table_.shape[1] < 0 || table_.shape[2] != 1 || table_.shape[3] != 1) {
        throw InputError("page_table's shape is not [rows, pages of a row]");
      }
    }
    if (!is_list()) {
      if (!batch.page_indices.empty()) throw InputError("page_indices is given without page_offsets");
    } else if (offsets.front() < 0 || !std::ranges::is_sorted(offsets) ||
               offsets.back() > std::ssize(batch.page_indices)) {
      throw InputError("page_offsets must ascend from 0 or more to at most {}, the length of page_indices",
                       batch.page_indices.size());
    }
  }

  bool given() const { return is_list() || table_.present(); }
  PageCounts counts() const {
    if (table_.present()) return {table_.shape[0] * table_.shape[1], table_.shape[1]};
    PageCounts counts{std::ssize(batch_.page_indices)};
    const auto offsets = batch_.page_offsets;
    for (size_t row = 1; row < offsets.size(); ++row) {
      counts.longest_row = std::max<int64_t>(counts.longest_row, offsets[row] - offsets[row - 1]);
    }
    return counts;
  }

  // Checks sequence `index`'s page indices, and appends them to step.pages. `first_place` is the column that
  // holds its first key.
  void copy(size_t index, int32_t row, Range used, int64_t first_place, CheckedStep& step) const {
    const char* name = is_list() ? "page_offsets" : "page_table";
    const int64_t rows = is_list() ? std::ssize(batch_.page_offsets) - 1 : table_.shape[0];
    if (row >= rows) throw InputError("{} has {} rows, but sequence {} has row {}", name, rows, index, row);
    const int64_t first = is_list() ? batch_.page_offsets[row] : table_.offset(row);
    const int64_t length = is_list() ? batch_.page_offsets[row + 1] - first : table_.shape[1];
    if (used.end > length) {
      throw InputError("{} gives sequence {} only {} pages, but it needs {}", name, index, length, used.end);
    }
    if (std::ssize(step.pages) + used.end > INT32_MAX) throw InputError("{}'s pages overflow int32", name);

    const int32_t* source =
        (is_list() ? batch_.page_indices.data() : static_cast<int32_t*>(table_.data)) + first;
    const int64_t stride = is_list() ? 1 : table_.strides[1];
    int32_t highest = 0;
    for (int64_t place = 0; place < used.end; ++place) {
      const int32_t page = source[place * stride];
      if (page < 0 && place >= used.begin) {
        throw InputError("{} holds {} as page {} of sequence {}", is_list() ? "page_indices" : name, page,
                         place, index);
      }
      if (page < 0 && place >= first_place) step.needs.raise(Need::dropped_pages, 1);
      highest = std::max(highest, page);
      step.pages.push_back(std::max(page, 0));
    }
    step.needs.raise(Need::pages, highest + int64_t{1});
    step.used = {std::ssize(step.pages), std::max(step.used.longest_row, used.end)};
  }

 private:
  bool is_list() const { return !batch_.page_offsets.empty(); }

  const AttentionBatch& batch_;
  const TensorView& table_;
};

}  // namespace

CheckedStep checked_step(const AttentionSpec& spec, const AttentionBatch& batch) {
  const PageRows rows(batch);
  if (rows.given() && spec.page_size == 0) {
    throw InputError("page_table or page_offsets is given, but without a page_size the cache is contiguous");
  }
  CheckedStep step{.sequences = {batch.sequences.begin(), batch.sequences.end()},
                   .has_pages = rows.given(),
                   .offered = rows.counts(),
                   .capacity = {.decode_only = true}};
  int64_t queries = 0;
  for (size_t index = 0; index < step.sequences.size(); ++index) {
    AttentionSequence& sequence = step.sequences[index];
    check_sequence(index, sequence);
    add_needs(spec, sequence, step);
    queries += sequence.queries;
    step.capacity.decode_only &= sequence.queries <= 1;
    if (!step.has_pages) continue;
    const int32_t row = std::exchange(sequence.cache_index, static_cast<int32_t>(step.pages.size()));
    const Range used = pages_in_use(spec, sequence, sequence.keys);
    if (!used.empty()) rows.copy(index, row, used, sequence.first_key / spec.page_size, step);
  }
  if (std::max(queries, std::ssize(step.sequences)) > INT32_MAX) {
    throw InputError("{} sequences with {} queries in all overflow int32", step.sequences.size(), queries);
  }
  refuse_shared_rows(step.sequences);
  step.capacity.queries = static_cast<int32_t>(queries);
  step.capacity.sequences = static_cast<int32_t>(step.sequences.size());
  step.needs.raise(Need::host_pages, step.used.total);
  step.needs.raise(Need::sequences, step.capacity.sequences);
  return step;
}

void check_cache_values(const AttentionSpec& spec, const CheckedStep& step, const KvCache& cache,
                        bool appending) {
  const int64_t pages = std::min(cache.k.shape[0], cache.v.shape[0]);
  for (int64_t index = 0; index < std::ssize(step.sequences); ++index) {
    const AttentionSequence& sequence = step.sequences[index];
    if (sequence.queries == 0) continue;
    int32_t keys = sequence.keys;
    if (cache.lengths.present()) {
      keys = static_cast<const int32_t*>(cache.lengths.data)[cache.lengths.offset(index)];
      if (const int32_t least = appending ? sequence.queries : 0; keys < least || keys > sequence.keys) {
        throw InputError("lengths[{}] is {}, but the plan allows from {} to {}", index, keys, least,
                         sequence.keys);
      }
    }
    if (!cache.page_table.present()) continue;
    const auto* table = static_cast<const int32_t*>(cache.page_table.data);
    const Range used = pages_in_use(spec, sequence, keys);
    for (int64_t place = used.begin; place < used.end; ++place) {
      if (const int32_t page = table[cache.page_table.offset(sequence.cache_index, place)];
          page < 0 || page >= pages) {
        throw InputError("page_table holds {} as page {} of sequence {}, but the cache has {} pages", page,
                         place, index, pages);
      }
    }
  }
}

}  // namespace infer_dist::kernels
