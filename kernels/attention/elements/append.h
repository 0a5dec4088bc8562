#pragma once

#include <cmath>

#include "kernels/attention/elements/access.h"

// Appends one token to the KV cache, with optional RoPE. The CPU and the GPU share this code.

namespace infer_dist::kernels {

// The heads of one token within a tensor.
struct TokenHeads {
  const TensorView& tensor;
  int64_t offset;

  INFER_DIST_HOST_DEVICE_INLINE int64_t at(int32_t head, int32_t column) const {
    return offset + tensor.offset(0, 0, head, column);
  }
};

// Copies a token's heads from one tensor to another, dividing by `scale` unless it is null.
struct HeadMove {
  TokenHeads from;
  TokenHeads to;
  int32_t heads;
  const AttentionScale* scale;
  int32_t sequence;

  INFER_DIST_HOST_DEVICE_INLINE float load(int32_t head, int32_t column) const {
    return load_element(from.tensor, from.at(head, column));
  }
  INFER_DIST_HOST_DEVICE_INLINE void store(int32_t head, int32_t column, float value) const {
    store_element(to.tensor, to.at(head, column), scale ? value / scale_of(*scale, sequence, head) : value);
  }

  INFER_DIST_HOST_DEVICE_INLINE void copy(ThreadShare own_heads, ThreadShare columns, int32_t begin,
                                          int32_t end) const {
    for (int32_t head = own_heads.first; head < heads; head += own_heads.step) {
      for (int32_t column = begin + columns.first; column < end; column += columns.step) {
        store(head, column, load(head, column));
      }
    }
  }

  // Applies RoPE to columns `first` and `second`. One thread reads and writes both, so it can work in place.
  INFER_DIST_HOST_DEVICE_INLINE void rotate(ThreadShare own_heads, int32_t first, int32_t second,
                                            float cosine, float sine) const {
    for (int32_t head = own_heads.first; head < heads; head += own_heads.step) {
      const float x = load(head, first);
      const float y = load(head, second);
      store(head, first, x * cosine - y * sine);
      store(head, second, y * cosine + x * sine);
    }
  }
};

// Skips the token if an unchecked length on the device puts it outside the planned keys or the RoPE tables.
INFER_DIST_HOST_DEVICE_INLINE void append_token(const AttentionSpec& spec, const Paging& paging,
                                                const AppendTensors& tensors, int32_t sequence,
                                                const AttentionSequence& place, int32_t query,
                                                ThreadShare heads, ThreadShare columns) {
  const KvCache& cache = tensors.cache;
  const bool tables = tensors.cosines.present();
  const int64_t position = int64_t{stated_length(cache, sequence, place)} - place.queries + query;
  if (position < 0 || position >= place.keys || (tables && position >= tensors.cosines.shape[0])) return;

  const CacheSlot slot = paging.slot(cache, place, static_cast<int32_t>(position));
  const auto given = [&](const TensorView& tensor) {
    return TokenHeads{tensor, tensor.offset(place.entry, place.first_query + query)};
  };
  const auto cached = [&](const TensorView& tensor) {
    return TokenHeads{tensor, tensor.offset(slot.page, slot.token)};
  };
  const int32_t kv_heads = slot.exists() ? spec.kv_heads : 0;
  const HeadMove k{given(tensors.k), cached(cache.k), kv_heads, &cache.k_scale, sequence};
  const HeadMove v{given(tensors.v), cached(cache.v), kv_heads, &cache.v_scale, sequence};
  const HeadMove q{given(tensors.q), given(tensors.rotated_q), tensors.q.present() ? spec.query_heads : 0,
                   nullptr, sequence};

  const TensorView& frequencies = tensors.frequencies;
  const auto pairs = static_cast<int32_t>(tables                  ? tensors.cosines.shape[1]
                                          : frequencies.present() ? frequencies.shape[0]
                                                                  : 0);
  for (int32_t pair = columns.first; pair < pairs; pair += columns.step) {
    float cosine = 0;
    float sine = 0;
    if (tables) {
      cosine = load_element(tensors.cosines, tensors.cosines.offset(position, pair));
      sine = load_element(tensors.sines, tensors.sines.offset(position, pair));
    } else {
      const float angle =
          static_cast<float>(position) * element<float>(frequencies, frequencies.offset(pair));
      cosine = cosf(angle);
      sine = sinf(angle);
    }
    const int32_t first = tensors.interleaved ? 2 * pair : pair;
    const int32_t second = first + (tensors.interleaved ? 1 : pairs);
    k.rotate(heads, first, second, cosine, sine);
    q.rotate(heads, first, second, cosine, sine);
  }
  k.copy(heads, columns, 2 * pairs, spec.head_size);
  q.copy(heads, columns, 2 * pairs, spec.head_size);
  v.copy(heads, columns, 0, spec.value_size);
}

}  // namespace infer_dist::kernels
