#include "python/batch.h"

#include "core/base/error.h"
#include "kernels/attention/spec.h"

namespace infer_dist {
namespace {

std::vector<int32_t> for_each_sequence(Arguments& arguments, const char* name,
                                       std::optional<size_t> sequences, int32_t most) {
  std::vector<int32_t> values = arguments.integers(name, 1).values;
  if (sequences && values.size() != *sequences) {
    throw InputError("{} has {} sequences, but kv_lengths has {}", name, values.size(), *sequences);
  }
  for (const int32_t value : values) {
    if (value < 0 || value > most)
      throw InputError("{} holds {}, which is not from 0 to {}", name, value, most);
  }
  return values;
}

}  // namespace

OwnedBatch::OwnedBatch(Arguments& arguments, bool packed, bool packed_kv) {
  const std::vector<int32_t> keys =
      for_each_sequence(arguments, "kv_lengths", std::nullopt, kernels::longest_sequence);
  const size_t count = keys.size();
  const std::vector<int32_t> queries =
      arguments.is_integer("query_lengths")
          ? std::vector(count, arguments.count("query_lengths", 0))
          : for_each_sequence(arguments, "query_lengths", count, kernels::longest_sequence);
  sequences_ = packed_sequences(queries, keys, packed_kv);
  for (int32_t index = 0; !packed && index < std::ssize(sequences_); ++index) {
    sequences_[index].entry = index;
    sequences_[index].first_query = 0;
  }
  if (packed_kv && arguments.has("cache_indices")) {
    throw InputError("cache_indices is given, but with packed_kv the cache has no batch axis");
  }
  for (const auto& [name, field] : {std::pair("query_starts", &AttentionSequence::first_query),
                                    std::pair("kv_starts", &AttentionSequence::first_key),
                                    std::pair("cache_indices", &AttentionSequence::cache_index)}) {
    if (!arguments.has(name)) continue;
    const std::vector<int32_t> values = for_each_sequence(arguments, name, count, INT32_MAX);
    for (size_t index = 0; index < count; ++index) sequences_[index].*field = values[index];
  }

  if (arguments.has("page_table")) page_table_ = arguments.integers("page_table", 2);
  if (arguments.has("page_offsets") || arguments.has("page_indices")) {
    page_offsets_ = arguments.integers("page_offsets", 1).values;
    page_indices_ = arguments.integers("page_indices", 1).values;
  }
}

AttentionBatch OwnedBatch::view() {
  return {sequences_,
          dense_view(page_table_.values.data(), DType::int32, {page_table_.rows, page_table_.columns}),
          page_offsets_, page_indices_};
}

}  // namespace infer_dist
