#pragma once

#include <cmath>

#include "kernels/attention/elements/access.h"
#include "kernels/attention/elements/philox.h"
#include "kernels/attention/work.h"

// Scales, masks, biases and dropout for a single score. The CPU and the general GPU kernels share this code.

namespace infer_dist::kernels {

// The coordinates of one head of one query.
struct QueryRow {
  int32_t sequence;
  int32_t entry;
  int32_t token;
  int32_t head;
  int32_t position;

  // This row's offset in a tensor whose first three axes are those of q.
  INFER_DIST_HOST_DEVICE_INLINE int64_t offset_in(const TensorView& tensor, int64_t column = 0) const {
    return tensor.offset(entry, token, head, column);
  }
};

INFER_DIST_HOST_DEVICE_INLINE QueryRow query_row(const AttentionMask& mask, const AttentionItem& item,
                                                 int32_t kv_length, int32_t row) {
  return {item.sequence, item.place.entry, item.place.first_query + item.query_of(row), item.head_of(row),
          query_position(mask, item, kv_length, row)};
}

// The factor from the dot product of the stored q and k to a score.
INFER_DIST_HOST_DEVICE_INLINE float score_factor(const AttentionTensors& tensors, const AttentionItem& item) {
  return tensors.scale * scale_of(tensors.q_scale, item.sequence, item.kv_head) *
         scale_of(tensors.cache.k_scale, item.sequence, item.kv_head);
}

// The factor from a weighted mean of the stored values to the stored output.
INFER_DIST_HOST_DEVICE_INLINE float result_factor(const AttentionTensors& tensors,
                                                  const AttentionItem& item) {
  return scale_of(tensors.cache.v_scale, item.sequence, item.kv_head) *
         scale_of(tensors.out_scale, item.sequence, item.kv_head);
}

// Whether `adjusted_score` has anything to do.
INFER_DIST_HOST_DEVICE_INLINE bool adjusts_scores(const AttentionTensors& tensors) {
  return tensors.soft_cap != 0 || tensors.alibi_slopes.present() || tensors.bias.present() ||
         tensors.custom_mask.present();
}

// Applies the custom mask, soft cap, bias and ALiBi to a scaled score. The key must be within the row's
// window.
INFER_DIST_HOST_DEVICE_INLINE float adjusted_score(const AttentionTensors& tensors, const QueryRow& row,
                                                   int32_t key, float score) {
  if (const TensorView& mask = tensors.custom_mask; mask.present()) {
    if ((element<uint8_t>(mask, row.offset_in(mask, key / 8)) >> key % 8 & 1) == 0) return -INFINITY;
  }
  if (tensors.soft_cap != 0) score = tensors.soft_cap * tanhf(score / tensors.soft_cap);
  if (tensors.bias.present()) score += load_element(tensors.bias, row.offset_in(tensors.bias, key));
  if (const TensorView& slopes = tensors.alibi_slopes; slopes.present()) {
    const float distance = fabsf(static_cast<float>(row.position - key));
    score -= element<float>(slopes, slopes.offset(row.sequence, row.head)) * distance;
  }
  return score;
}

// Dropout's random values for one row. They depend only on the seed, the offset, the sequence's index, the
// head and the positions of query and key, so they are the same on any device and with any tiling.
class RowRandom {
 public:
  INFER_DIST_HOST_DEVICE_INLINE RowRandom(const AttentionDropout& dropout, const QueryRow& row)
      : position_(row.position) {
    const uint64_t seed = dropout.seed + addend(dropout.device_seed);
    const uint64_t offset = dropout.offset + addend(dropout.device_offset);
    // All the indices do not fit one Philox counter, so a first call derives a key and half a counter for the
    // second.
    stream_ = philox({static_cast<uint32_t>(offset), static_cast<uint32_t>(offset >> 32),
                      static_cast<uint32_t>(row.sequence), static_cast<uint32_t>(row.head)},
                     static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32));
  }

  // A multiple of 2^-24 in [0, 1).
  INFER_DIST_HOST_DEVICE_INLINE float operator()(int32_t key) const {
    const PhiloxWords words =
        philox({static_cast<uint32_t>(key), position_, stream_.z, stream_.w}, stream_.x, stream_.y);
    return static_cast<float>(words.x >> 8) * 0x1p-24F;
  }

 private:
  static INFER_DIST_HOST_DEVICE_INLINE uint64_t addend(const TensorView& tensor) {
    return tensor.present() ? element<int64_t>(tensor, 0) : 0;
  }

  uint32_t position_;
  PhiloxWords stream_{};
};

INFER_DIST_HOST_DEVICE_INLINE float after_dropout(const AttentionDropout& dropout, float random_value,
                                                  float weight) {
  return random_value >= dropout.probability ? weight / (1 - dropout.probability) : 0;
}

}  // namespace infer_dist::kernels
