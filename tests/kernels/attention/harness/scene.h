#pragma once

#include "kernels/attention/tensors.h"
#include "tests/kernels/attention/harness/numbers.h"
#include "tests/kernels/attention/harness/placement.h"

namespace infer_dist::kernels {

// The values stored for one sequence, by token and head, independent of any layout.
struct SequenceNumbers {
  using Heads = std::vector<std::vector<float>>;
  Heads q;  // [queries * query heads]
  Heads k;  // [keys * KV heads], empty for keys that are not live
  Heads v;
};

// A scale for each sequence and head, which `argument` passes to the library.
struct SceneScale {
  float value = 1;
  Array tensor;

  double of(int64_t sequence, int64_t head) const {
    return double{value} * (tensor.present() ? tensor.at<float>(sequence, head) : 1);
  }
  AttentionScale argument() const { return {value, tensor.view()}; }
};

// All of a case's tensors, on a device. Whatever a kernel should not read or write is NaN. If the case
// appends, so are the new tokens' cache slots.
class Scene {
 public:
  Scene(AttentionCase description, Memory& memory);

  AttentionBatch batch() const { return placement.batch(placement.sequences.size()); }
  AttentionTensors tensors() const;
  AppendTensors append_tensors() const;
  std::array<Array*, 5> results() { return {&out, &lse, &scores, &probabilities, &random_values}; }
  void blank_results();

  AttentionCase problem;
  PlacedTensors placement;
  std::vector<SequenceNumbers> numbers;
  float scale;
  SceneScale q_scale, k_scale, v_scale, out_scale;
  Array q, k, v, page_table, lengths;
  Array slopes, bias, custom_mask, device_seed, device_offset;
  Array new_k, new_v, frequencies, cosines, sines, rotated_q;
  Array out, lse, scores, probabilities, random_values;

 private:
  Array like_q(DType dtype, int64_t heads, int64_t columns, const Arrangement& arrangement) const;
  KvCache cache() const;
  void make_heads();
  void fill_sequence(size_t index, int64_t token);
  void make_indices();
  void make_scales();
  void make_score_inputs();
  void make_rotary();
  void make_results();

  Memory& memory_;
};

}  // namespace infer_dist::kernels
