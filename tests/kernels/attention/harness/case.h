#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/attention/spec.h"
#include "tests/kernels/attention/harness/array.h"

// A short description of an attention test problem. Its data is generated from its seed.

namespace infer_dist::kernels {

struct SequenceCase {
  int32_t queries = 0;
  int32_t keys = 0;
  int32_t surplus = 0;    // how far the planned length exceeds the true one; needs device_lengths
  int32_t first_key = 0;  // unused slots before the first key
};

enum class QueryPacking { entries, packed, padded };
enum class PageForm { host_table, host_list, device_table, device_list };
enum class ScaleForm { none, scores_only, values, tensors };
enum class AppendForm { none, plain, frequencies, tables };

struct AppendCase {
  AppendForm form = AppendForm::none;
  DType dtype = DType::float32;  // the type of the new keys and values, and of the RoPE tables
  int32_t pairs = 0;
  bool interleaved = false;
  bool in_place = false;  // q is rotated in place
};

struct AttentionCase {
  uint64_t seed = 1;
  AttentionSpec spec;  // with all defaults filled in
  AttentionOptions options;
  std::vector<SequenceCase> sequences;

  QueryPacking packing = QueryPacking::packed;
  PageForm page_form = PageForm::host_table;
  bool packed_keys = false;  // a contiguous cache has one entry for all sequences
  bool device_lengths = false;
  int64_t skipped_pages = 0;  // unused pages, or batch entries, at the start of the cache
  Arrangement q_arrangement;
  Arrangement k_arrangement;
  Arrangement v_arrangement;
  Arrangement out_arrangement;  // for all outputs

  float sharpness = 2;  // the scores' standard deviation
  float shift = 0;      // roughly what is added to every score
  ScaleForm scales = ScaleForm::none;
  float out_gain = 1;  // an extra factor in out_scale
  float soft_cap = 0;
  bool alibi = false;
  std::optional<DType> bias;
  bool custom_mask = false;
  int32_t repeated_axes = 0;  // bit i: the bias and the mask have length 1 along axis i
  float dropout = 0;
  bool device_seed = false;

  std::optional<DType> out_dtype;  // defaults to the queries' type
  bool lse = true;
  bool scores = false;
  bool probabilities = false;
  AppendCase append;
};

std::string describe(const AttentionCase& problem);

// Causal, in bfloat16 on pages of 16, with four query heads for each of two KV heads.
AttentionCase plain_case(std::vector<SequenceCase> sequences, int32_t head_size = 64, int32_t value_size = 0);

// A random case. Even seeds give cases that the tensor-core kernels take. `large` allows thousands of keys
// and tiles.
AttentionCase draw_case(uint64_t seed, bool large);

}  // namespace infer_dist::kernels
