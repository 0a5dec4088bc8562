#pragma once

#include "infer_dist/tensor.h"

// The tensors of one attention layer, all on the device. An "entry" is an index along the batch axis. The
// order of the axes is fixed: express layouts such as HND or a column-major V with strides, and broadcast
// with stride 0.

namespace infer_dist {

// A scale for each sequence and KV head: `value`, multiplied by the tensor's element if the tensor is
// present.
struct AttentionScale {
  float value = 1;
  TensorView tensor;  // float32 [sequences, KV heads]
};

struct KvCache {
  TensorView k;  // [pages or entries, tokens, KV heads, head size]
  TensorView v;  // [pages or entries, tokens, KV heads, value size]
  // int32 [rows, pages per row], for a paged cache whose plan has no page indices. To pass a flat CSR list,
  // give both axes stride 1: a sequence's cache_index is then the offset of its first page.
  TensorView page_table;
  TensorView lengths;      // int32 [sequences], optional: the true KV lengths, with the new tokens
  AttentionScale k_scale;  // true value = stored value * scale
  AttentionScale v_scale;
};

// An attention weight is kept if its random value in [0, 1) is at least `probability`, and is then divided by
// 1 - probability.
struct AttentionDropout {
  float probability = 0;
  uint64_t seed = 0;
  uint64_t offset = 0;
  TensorView device_seed;    // int64 [1], optional: added to `seed`
  TensorView device_offset;  // int64 [1], optional: added to `offset`
};

// The score of a query at position p for key j is computed in this order:
//
//   s = scale * q . k
//   s = soft_cap * tanh(s / soft_cap)
//   s += bias - slope * |p - j|
//
// The masks are applied last. A row that sees no key gets zeros, and a log-sum-exp of minus infinity. Rows
// that belong to no sequence are not written.
struct AttentionTensors {
  TensorView q;  // [entries, tokens, query heads, head size]
  KvCache cache;
  TensorView out;  // [entries, tokens, query heads, value size]
  // Optional float32 [entries, tokens, query heads]: the scores' log-sum-exp, in base e and before dropout.
  TensorView lse;

  float scale = 1;
  AttentionScale q_scale;    // true value = stored value * scale
  AttentionScale out_scale;  // stored result = true result * scale
  float soft_cap = 0;        // 0 means no cap
  TensorView alibi_slopes;   // float32 [sequences, query heads], optional
  AttentionDropout dropout;

  // The remaining tensors are optional, and have the shape [entries, tokens, query heads, keys]. The last
  // index is the key's position in its sequence.
  TensorView bias;  // any float type
  // uint8 with (keys + 7) / 8 in the last axis. Key j is seen if bit j % 8 of byte j / 8 is set.
  TensorView custom_mask;
  // float32 outputs, for inspection. Rows are written in full: positions past the last key count as masked.
  TensorView scores;         // minus infinity where masked
  TensorView probabilities;  // the softmax, before dropout
  TensorView random_values;  // dropout's random values, also for masked keys
};

// The arguments of `append`. A sequence has one new token for each query, and they take its last positions.
struct AppendTensors {
  TensorView k;  // [entries, tokens, KV heads, head size], of a float type
  TensorView v;  // [entries, tokens, KV heads, value size]
  KvCache cache;

  // RoPE rotates the first 2 * pairs elements of each head of K, and of Q if it is given. The angle is the
  // float32 product of position and frequency. Or give tables of cosines and sines instead.
  TensorView frequencies;    // float32 [pairs], optional
  TensorView cosines;        // [positions, pairs], optional, of a float type
  TensorView sines;          // like `cosines`
  bool interleaved = false;  // a pair is elements 2i and 2i + 1, rather than i and i + pairs
  TensorView q;              // [entries, tokens, query heads, head size], optional
  TensorView rotated_q;      // receives the rotated q, and may be q itself
};

// The arguments of `merge`: attention results over disjoint sets of keys, and the result over all of them.
struct MergeTensors {
  TensorView parts;     // [parts, tokens, heads, value size], of a float type
  TensorView part_lse;  // float32 [parts, tokens, heads]
  TensorView out;       // [tokens, heads, value size], of a float type
  TensorView lse;       // float32 [tokens, heads], optional
};

}  // namespace infer_dist
