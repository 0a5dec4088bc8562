#pragma once

#include "infer_dist/tensor.h"

// The arrays of one attention layer. All lie on the device. Layouts such as NHD, HND and a column-major V
// are only strides, and an axis along which an input is the same has stride 0.

namespace infer_dist {

// A factor for each sequence and KV head: `value`, times the tensor's entry if there is one.
struct AttentionScale {
  float value = 1;
  TensorView tensor;  // float32 [sequences, KV heads]
};

struct KvCache {
  TensorView k;  // [pages or entries, tokens, KV heads, head size]
  TensorView v;  // [pages or entries, tokens, KV heads, value size]
  // int32 [rows, pages of a row], for a paged cache. A CSR list is a table whose two strides are 1, so that a
  // sequence's cache_index is where its pages begin.
  TensorView page_table;
  TensorView lengths;      // int32 [sequences], optional: the true counts of keys, new ones included
  AttentionScale k_scale;  // a stored element times its scale is the true one
  AttentionScale v_scale;
};

// A weight is kept, and divided by 1 - probability, if its random value in [0, 1) is at least `probability`.
struct AttentionDropout {
  float probability = 0;
  uint64_t seed = 0;
  uint64_t offset = 0;
  TensorView device_seed;    // int64 [1], optional: added to `seed`
  TensorView device_offset;  // likewise
};

// The score of a query at position p and key j is, in this order:
//   s = scale * q . k;  s = soft_cap * tanh(s / soft_cap);  s += bias - slope * |p - j|;  the masks.
// A row that sees no key gives zeros and a log-sum-exp of minus infinity. Rows of no sequence are not
// written.
struct AttentionTensors {
  TensorView q;  // [entries, tokens, query heads, head size]
  KvCache cache;
  TensorView out;  // [entries, tokens, query heads, value size]
  TensorView lse;  // float32 [entries, tokens, query heads], optional: natural logarithms, before dropout

  float scale = 1;
  AttentionScale q_scale;    // a stored element times it is the true one
  AttentionScale out_scale;  // the true result times it is what is stored
  float soft_cap = 0;        // 0: none
  TensorView alibi_slopes;   // float32 [sequences, query heads], optional
  AttentionDropout dropout;

  // Optional, and [entries, tokens, query heads, keys] like q, by the key's position in its sequence.
  TensorView bias;  // any float type
  // uint8 with (keys + 7) / 8 in the last axis. Key j is seen if bit j % 8 of byte j / 8 is set.
  TensorView custom_mask;
  // float32 results. A sequence's rows are written whole, so past its last key as for a masked one.
  TensorView scores;         // minus infinity where masked
  TensorView probabilities;  // the softmax, before dropout
  TensorView random_values;  // dropout's, masked or not
};

// The new tokens of a sequence are its queries, and take its last positions.
struct AppendTensors {
  TensorView k;  // [entries, tokens, KV heads, head size], of a float type
  TensorView v;  // [entries, tokens, KV heads, value size]
  KvCache cache;

  // Rotary embedding turns the first 2 * pairs elements of each head of K, and of Q if it is given. The angle
  // is the float32 product of position and frequency, or comes from the tables.
  TensorView frequencies;    // float32 [pairs], optional
  TensorView cosines;        // [positions, pairs], optional, of a float type
  TensorView sines;          // likewise
  bool interleaved = false;  // a pair is elements 2i and 2i + 1, rather than i and i + pairs
  TensorView q;              // [entries, tokens, query heads, head size], optional
  TensorView rotated_q;      // likewise; it may be q itself
};

// Attention over several disjoint sets of keys, to be joined into attention over all of them.
struct MergeTensors {
  TensorView parts;     // [parts, tokens, heads, value size], of a float type
  TensorView part_lse;  // float32 [parts, tokens, heads]
  TensorView out;       // [tokens, heads, value size], of a float type
  TensorView lse;       // float32 [tokens, heads], optional
};

}  // namespace infer_dist
