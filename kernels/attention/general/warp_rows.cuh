#pragma once

#include "kernels/attention/elements/scores.h"
#include "kernels/attention/general/stage.cuh"

namespace infer_dist::kernels::general {

// `adjust`, `drop` and `finish` run rarely, and are not inlined. That leaves more registers for the main
// loop, and gives every caller the same instructions, and so the same rounding.

static __device__ __noinline__ float adjust(const Arguments& arguments, const AttentionItem& item,
                                            int32_t kv_length, int32_t row, int32_t key, float score) {
  return adjusted_score(arguments.tensors, query_row(arguments.mask, item, kv_length, row), key, score);
}

static __device__ __noinline__ float drop(const Arguments& arguments, const AttentionItem& item,
                                          int32_t kv_length, int32_t row, int32_t key, float weight) {
  const AttentionDropout& dropout = arguments.tensors.dropout;
  return after_dropout(dropout, RowRandom(dropout, query_row(arguments.mask, item, kv_length, row))(key),
                       weight);
}

static __device__ __noinline__ void finish(const Arguments& arguments, const AttentionItem& item, int32_t row,
                                           int32_t column, Floats<4> sums, SoftmaxMass total) {
  const AttentionTensors& tensors = arguments.tensors;
  const QueryRow place = query_row(arguments.mask, item, 0, row);
  const float factor = total.inverse() * result_factor(tensors, item);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    store_element(tensors.out, place.offset_in(tensors.out, column + i), normalised(sums[i], factor));
  }
  if (column == 0 && tensors.lse.present()) {
    element<float>(tensors.lse, place.offset_in(tensors.lse)) = total.natural_lse();
  }
}

// One warp's online softmax for `Rows` consecutive rows of a tile. A lane computes the score of one key of
// the block, and accumulates up to two chunks of V. Every rounding is explicit and a masked key adds an exact
// zero, so a row's bits depend neither on `Rows` nor on the other rows.
template <int Rows>
class WarpRows {
 public:
  __device__ WarpRows(const Arguments& arguments, const Staging& staging, const AttentionItem& item,
                      int32_t kv_length, int32_t first_row)
      : arguments_(arguments),
        staging_(staging),
        item_(item),
        kv_length_(kv_length),
        first_row_(first_row),
        rows_(min(Rows, item.rows - first_row)),
        factor_(score_factor(arguments.tensors, item)),
        queries_(staging.queries + own_warp() * most_warp_rows * arguments.head_chunks) {
    if (idle()) return;
    __syncwarp();  // the previous pass has finished reading its queries
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      visible_[i] = visible_keys(arguments.mask, item, kv_length,
                                 query_position(arguments.mask, item, kv_length, row(i)));
    }
    const TensorView& q = arguments.tensors.q;
#pragma unroll 1
    for (int index = own_lane(); index < Rows * arguments.head_chunks; index += warp_size) {
      const QueryRow place = query_row(arguments.mask, item, kv_length, row(index / arguments.head_chunks));
      queries_[index] = load_chunk(q, place.offset_in(q), index % arguments.head_chunks);
    }
  }

  __device__ bool idle() const { return rows_ <= 0; }

  // Adds the staged block, which starts at key `first`, to the current segment.
  __device__ void add_block(int32_t first) {
    const int32_t key = first + own_lane();
    float weights[Rows];
    multiply_keys(weights);
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const bool seen = key >= visible_[i].begin && key < visible_[i].end;
      float score = seen ? __fmul_rn(weights[i], factor_) : -INFINITY;
      if (seen && adjusts_scores(arguments_.tensors))
        score = adjust(arguments_, item_, kv_length_, row(i), key, score);
      weights[i] = weigh(segment_[i], in_log2_units(score));
      if (seen && arguments_.tensors.dropout.probability > 0) {
        weights[i] = drop(arguments_, item_, kv_length_, row(i), key, weights[i]);
      }
    }
    add_values(weights);
  }

  // Merges the current segment into the totals, with the same arithmetic as a split-KV merge.
  __device__ void end_segment() {
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const SoftmaxMass& mass = segment_[i].mass;
      const SoftmaxMass::Factors factors = total_[i].mass.add({mass.base, warp_reduce(mass.mass, Sum())});
#pragma unroll
      for (int j = 0; j < 4 * halves; ++j) {
        total_[i].sums[j] = factors.join(total_[i].sums[j], segment_[i].sums[j]);
      }
      segment_[i] = {};
    }
  }

  __device__ void store() const {
#pragma unroll
    for (int index = 0; index < Rows * halves; ++index) {
      const int i = index / halves;
      const int chunk = index % halves * warp_size + own_lane();
      if (i >= rows_ || chunk >= arguments_.value_chunks) continue;
      const float* own = total_[i].sums + index % halves * 4;
      const Floats<4> sums{{own[0], own[1], own[2], own[3]}};
      if (item_.parts == 1) {
        finish(arguments_, item_, row(i), 4 * chunk, sums, total_[i].mass);
      } else {
        const int32_t partial = item_.partial_of(row(i));
        store_floats(arguments_.partials.row(partial) + 4 * chunk, sums);
        if (chunk == 0) arguments_.partials.masses[partial] = total_[i].mass;
      }
    }
  }

 private:
  static constexpr int halves = largest_head_size / 4 / warp_size;

  struct State {
    SoftmaxMass mass;
    float sums[4 * halves] = {};
  };

  // Rows past the tile's end repeat its last row.
  __device__ int32_t row(int i) const { return first_row_ + min(i, rows_ - 1); }

  __device__ void multiply_keys(float (&products)[Rows]) const {
    float2 sums[Rows] = {};
#pragma unroll 2
    for (int chunk = 0; chunk < arguments_.head_chunks; ++chunk) {
      const float4 k = staging_.key_chunk(own_lane(), chunk);
#pragma unroll
      for (int i = 0; i < Rows; ++i) {
        const float4 q = queries_[i * arguments_.head_chunks + chunk];
        sums[i] = {fmaf(q.z, k.z, fmaf(q.x, k.x, sums[i].x)), fmaf(q.w, k.w, fmaf(q.y, k.y, sums[i].y))};
      }
    }
#pragma unroll
    for (int i = 0; i < Rows; ++i) products[i] = __fadd_rn(sums[i].x, sums[i].y);
  }

  // Updates the state with this lane's score, and returns its weight. Until end_segment, `mass` covers only
  // this lane's keys.
  static __device__ float weigh(State& state, float score) {
    const float base =
        fmaxf(state.mass.base, warp_reduce(score, [](float a, float b) { return fmaxf(a, b); }));
    const float finite = base == -INFINITY ? 0 : base;
    const float kept = fast_exp2(__fsub_rn(state.mass.base, finite));
    const float weight = fast_exp2(__fsub_rn(score, finite));
    state.mass = {base, fmaf(state.mass.mass, kept, weight)};
#pragma unroll
    for (float& sum : state.sums) sum = __fmul_rn(sum, kept);
    return weight;
  }

  __device__ void add_values(const float (&weights)[Rows]) {
    const int chunks = arguments_.value_chunks;
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      if (half * warp_size >= chunks) break;
      const float4* values = staging_.values + min(half * warp_size + own_lane(), chunks - 1);
#pragma unroll 4
      for (int key = 0; key < block_keys; ++key) {
        const float4 v = values[key * chunks];
#pragma unroll
        for (int i = 0; i < Rows; ++i) {
          const float weight = __shfl_sync(all_lanes, weights[i], key);
          float* sums = segment_[i].sums + 4 * half;
          sums[0] = fmaf(weight, v.x, sums[0]);
          sums[1] = fmaf(weight, v.y, sums[1]);
          sums[2] = fmaf(weight, v.z, sums[2]);
          sums[3] = fmaf(weight, v.w, sums[3]);
        }
      }
    }
  }

  const Arguments& arguments_;
  const Staging& staging_;
  const AttentionItem& item_;
  int32_t kv_length_;
  int32_t first_row_;
  int32_t rows_;
  float factor_;
  float4* queries_;  // this warp's part of the staged queries
  KeyRange visible_[Rows] = {};
  State segment_[Rows];
  State total_[Rows];
};

}  // namespace infer_dist::kernels::general
