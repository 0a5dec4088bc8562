#pragma once

#include "kernels/attention/elements/scores.h"

// The optional outputs with an element for each query and key: scores, probabilities and dropout's random
// values. They are meant for inspection, so they are recomputed a row at a time, apart from the attention
// output.

namespace infer_dist::kernels {

inline bool wants_matrices(const AttentionTensors& tensors) {
  return tensors.scores.present() || tensors.probabilities.present() || tensors.random_values.present();
}

class MatrixRow {
 public:
  INFER_DIST_HOST_DEVICE_INLINE MatrixRow(const AttentionSpec& spec, const Paging& paging,
                                          const AttentionTensors& tensors, int32_t sequence,
                                          const AttentionSequence& place, int32_t query, int32_t head)
      : tensors_(tensors), paging_(paging), head_size_(spec.head_size) {
    item_.sequence = sequence;
    item_.place = place;
    item_.kv_head = static_cast<int16_t>((head + spec.group_offset) / spec.group);
    item_.first_head = static_cast<int16_t>(head);
    item_.heads = 1;
    item_.rows = 1;
    item_.first_row = query;
    item_.kv_end = place.keys;
    const int32_t kv_length = kv_length_of(tensors.cache, sequence, place);
    row_ = query_row(spec.mask, item_, kv_length, 0);
    visible_ = keys_of(spec.mask, item_, kv_length);
  }

  // All threads that share the row call this. team.largest and team.sum reduce a value across them.
  template <typename Team>
  INFER_DIST_HOST_DEVICE_INLINE void write(ThreadShare keys, const Team& team) const {
    fill(tensors_.random_values, keys, RowRandom(tensors_.dropout, row_));
    fill(tensors_.scores, keys, [&](int32_t key) { return score(key); });

    const TensorView& probabilities = tensors_.probabilities;
    if (!probabilities.present()) return;
    const auto stored = [&](int32_t key) {
      return element<float>(probabilities, row_.offset_in(probabilities, key));
    };
    float largest = -INFINITY;
    fill(probabilities, keys, [&](int32_t key) {
      const float value = score(key);
      largest = fmaxf(largest, value);
      return value;
    });
    largest = team.largest(largest);
    double total = 0;
    fill(probabilities, keys, [&](int32_t key) {
      const float weight = stored(key) == -INFINITY ? 0 : expf(stored(key) - largest);
      total += weight;
      return weight;
    });
    const float whole = team.sum(static_cast<float>(total));
    fill(probabilities, keys, [&](int32_t key) { return whole == 0 ? 0 : stored(key) / whole; });
  }

 private:
  template <typename Value>
  INFER_DIST_HOST_DEVICE_INLINE void fill(const TensorView& matrix, ThreadShare keys,
                                          const Value& value) const {
    if (!matrix.present()) return;
    for (int32_t key = keys.first; key < matrix.shape[3]; key += keys.step) {
      element<float>(matrix, row_.offset_in(matrix, key)) = value(key);
    }
  }

  INFER_DIST_HOST_DEVICE_INLINE float score(int32_t key) const {
    if (key < visible_.begin || key >= visible_.end) return -INFINITY;
    const TensorView& q = tensors_.q;
    const TensorView& k = tensors_.cache.k;
    const CacheSlot slot = paging_.slot(tensors_.cache, item_.place, key);
    float product = 0;
    for (int32_t column = 0; slot.exists() && column < head_size_; ++column) {
      product += load_element(q, row_.offset_in(q, column)) *
                 load_element(k, k.offset(slot.page, slot.token, item_.kv_head, column));
    }
    return adjusted_score(tensors_, row_, key, product * score_factor(tensors_, item_));
  }

  const AttentionTensors& tensors_;
  Paging paging_;
  int32_t head_size_;
  AttentionItem item_{};  // a tile that holds only this row
  QueryRow row_{};
  KeyRange visible_{};
};

}  // namespace infer_dist::kernels
