#include "infer_dist/attention.h"

#include "core/base/error.h"

// The free functions of the installed headers, which describe batches and tensor views.

namespace infer_dist {

std::vector<AttentionSequence> equal_sequences(int32_t count, int32_t queries, int32_t keys) {
  if (count < 0) throw InputError("count is {}, which is negative", count);
  std::vector<AttentionSequence> sequences(count);
  for (int32_t index = 0; index < count; ++index) {
    sequences[index] = {.entry = index, .queries = queries, .keys = keys, .cache_index = index};
  }
  return sequences;
}

std::vector<AttentionSequence> packed_sequences(std::span<const int32_t> queries,
                                                std::span<const int32_t> keys, bool packed_keys) {
  if (queries.size() != keys.size()) {
    throw InputError("queries has {} lengths, but keys has {}", queries.size(), keys.size());
  }
  const auto advance = [](int32_t& first, int32_t length, const char* name) {
    if (__builtin_add_overflow(first, length, &first))
      throw InputError("the sum of {} overflows int32", name);
  };
  std::vector<AttentionSequence> sequences;
  sequences.reserve(queries.size());
  AttentionSequence next;
  for (size_t index = 0; index < queries.size(); ++index) {
    next.queries = queries[index];
    next.keys = keys[index];
    sequences.push_back(next);
    advance(next.first_query, next.queries, "queries");
    if (packed_keys) {
      advance(next.first_key, next.keys, "keys");
    } else {
      ++next.cache_index;
    }
  }
  return sequences;
}

TensorView dense_view(void* data, DType dtype, std::initializer_list<int64_t> shape) {
  if (shape.size() > 4) throw InputError("shape has {} axes, but a view has at most 4", shape.size());
  TensorView view{.data = data, .dtype = dtype};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    view.shape[axis] = shape.begin()[axis];
    view.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, view.shape[axis], &stride)) throw InputError("shape overflows int64");
  }
  return view;
}

TensorView swap_axes(TensorView view, int first, int second) {
  if (first < 0 || first > 3 || second < 0 || second > 3) {
    throw InputError("axes {} and {} are not both from 0 to 3", first, second);
  }
  std::swap(view.shape[first], view.shape[second]);
  std::swap(view.strides[first], view.strides[second]);
  return view;
}

}  // namespace infer_dist
