// Generates random cases that cover every feature of the library.

#include <algorithm>

#include "tests/kernels/attention/harness/case.h"
#include "tests/support/random.h"

namespace infer_dist::kernels {
namespace {

class CaseDraw {
 public:
  CaseDraw(uint64_t seed, bool large) : dice_(seed), tuned_(seed % 2 == 0), case_{.seed = seed} {
    draw_heads();
    draw_types();
    draw_mask();
    draw_layouts();
    draw_scores();
    if (!tuned_ && !dice_.one_in(3)) draw_matrices();
    if (dice_.one_in(4)) draw_append();
    case_.options.fixed_order = dice_.one_in(4);
    if (!case_.options.fixed_order && dice_.one_in(4)) case_.options.splits = pick({1, 2, 3, 7, 23});
    const bool has_matrix =
        case_.bias || case_.custom_mask || case_.scores || case_.probabilities || case_.dropout > 0;
    draw_sequences(large && !has_matrix);
  }

  const AttentionCase& result() const { return case_; }

 private:
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[dice_.between(0, static_cast<int32_t>(choices.size()) - 1)];
  }
  DType any_float() { return pick({DType::bfloat16, DType::float16, DType::float32}); }
  DType any_float8() { return pick({DType::float8_e4m3, DType::float8_e5m2}); }

  // A length up to about `most`, often within one of a block boundary.
  int32_t length(int32_t most) {
    const int32_t any = dice_.between(1, most);
    return dice_.one_in(3) ? std::max(1, any / 64 * 64 + dice_.between(-1, 1)) : any;
  }

  void draw_heads() {
    AttentionSpec& spec = case_.spec;
    spec.group = pick({1, 1, 2, 3, 4, 4, 4, 5, 7, 8, 16, 35});
    spec.kv_heads = spec.group > 8 ? 1 : pick({1, 2, 2, 3, 4});
    spec.query_heads = spec.group * spec.kv_heads;
    if (spec.kv_heads > 1 && dice_.one_in(6)) {
      spec.group_offset = dice_.between(0, spec.group - 1);
      spec.query_heads -= spec.group_offset + dice_.between(0, spec.group - 1);
    }
    spec.head_size = dice_.one_in(4) ? 8 * dice_.between(1, 32) : pick({64, 64, 96, 128, 128, 128, 192, 256});
    spec.value_size = dice_.one_in(8)         ? 8 * dice_.between(1, 32)
                      : spec.head_size == 192 ? 128
                                              : spec.head_size;
  }

  void draw_types() {
    AttentionSpec& spec = case_.spec;
    if (tuned_) {
      spec.kv_dtype = spec.query_dtype = pick({DType::bfloat16, DType::float16});
      case_.scales = pick({ScaleForm::none, ScaleForm::scores_only});
      return;
    }
    spec.query_dtype = dice_.one_in(5) ? any_float8() : any_float();
    spec.kv_dtype = dice_.one_in(4) ? any_float8() : spec.query_dtype;
    if (is_float8(spec.query_dtype) || dice_.one_in(3))
      case_.out_dtype = dice_.one_in(3) ? any_float8() : any_float();
    case_.scales = pick({ScaleForm::none, ScaleForm::none, ScaleForm::values, ScaleForm::tensors});
    if (case_.out_dtype && is_float8(*case_.out_dtype)) case_.out_gain = pick({16.F, 1000.F, 100000.F});
  }

  void draw_mask() {
    AttentionMask& mask = case_.spec.mask;
    if (dice_.one_in(3))
      mask.left = pick({0, 1, 63, 64, 127, dice_.between(2, 100), dice_.between(100, 700)});
    mask.right =
        pick({0, 0, 0, 0, AttentionMask::unbounded, AttentionMask::unbounded, dice_.between(1, 150)});
    mask.top_left = dice_.one_in(6);
  }

  Arrangement arrangement() {
    Arrangement drawn{.gap = pick({0, 0, 8, 64})};
    if (dice_.one_in(2)) drawn.order = {0, 2, 1, 3};
    if (!tuned_ && dice_.one_in(8)) drawn.gap = pick({1, 2, 4});
    if (!tuned_ && dice_.one_in(16)) drawn.step = 2;
    return drawn;
  }

  void draw_layouts() {
    case_.packing = pick({QueryPacking::entries, QueryPacking::packed, QueryPacking::padded});
    case_.spec.page_size = pick({0, 0, 0, 1, pick({2, 4}), 8, 16, 16, 32, 64, 128, 256});
    case_.page_form =
        pick({PageForm::host_table, PageForm::host_list, PageForm::device_table, PageForm::device_list});
    case_.packed_keys = dice_.one_in(2);
    case_.device_lengths = dice_.one_in(2);
    case_.q_arrangement = arrangement();
    case_.k_arrangement = arrangement();
    case_.v_arrangement = dice_.one_in(2) ? case_.k_arrangement : arrangement();
    case_.out_arrangement = arrangement();
    if (!tuned_ && dice_.one_in(6)) case_.v_arrangement.order = {0, 2, 3, 1};
  }

  void draw_scores() {
    case_.sharpness = pick({0.5F, 1.F, 2.F, 2.F, 4.F, 60.F});
    if (dice_.one_in(8)) case_.shift = pick({-300.F, 300.F});
    if (dice_.one_in(5)) case_.soft_cap = pick({2.F, 30.F, 50.F});
    case_.alibi = dice_.one_in(5);
    case_.lse = !dice_.one_in(5);
  }

  void draw_matrices() {
    if (dice_.one_in(2)) case_.bias = any_float();
    case_.custom_mask = dice_.one_in(2);
    case_.repeated_axes = dice_.one_in(2) ? 0 : dice_.between(1, 7);
    if (dice_.one_in(3)) case_.dropout = pick({0.1F, 0.5F, 0.9F});
    case_.device_seed = dice_.one_in(2);
    case_.scores = dice_.one_in(3);
    case_.probabilities = dice_.one_in(3);
  }

  void draw_append() {
    const int32_t half = case_.spec.head_size / 2;
    case_.append = {.form = pick({AppendForm::plain, AppendForm::frequencies, AppendForm::tables}),
                    .dtype = any_float(),
                    .pairs = dice_.one_in(2) ? half : dice_.between(1, half),
                    .interleaved = dice_.one_in(2),
                    .in_place = dice_.one_in(2)};
  }

  SequenceCase draw_sequence(int32_t kind, int32_t most_queries, int32_t most_keys) {
    switch (kind) {
      case 0:
      case 1: return {1, length(most_keys)};
      case 2: {
        const int32_t drafts = dice_.between(2, 8);
        return {drafts, drafts + length(most_keys) - 1};
      }
      case 3: {
        const int32_t prompt = length(most_queries);
        return {prompt, prompt};
      }
      case 4:
      case 5: {
        const int32_t chunk = length(kind == 4 ? most_queries : 40);
        return {chunk, chunk + length(most_keys)};
      }
      case 6: return {0, pick({0, length(most_keys)})};
      default: {
        const int32_t queries = length(most_queries);
        return {queries,
                case_.append.form != AppendForm::none ? queries : pick({0, dice_.between(0, queries)})};
      }
    }
  }

  void draw_sequences(bool large) {
    const AttentionSpec& spec = case_.spec;
    // A few long sequences exercise split-KV, and many short ones give each worker several items.
    const bool many = large && dice_.one_in(3);
    const bool is_long = large && !many && !dice_.one_in(5);
    const int32_t count = many ? dice_.between(40, 300) : dice_.between(1, 5);
    const int32_t most_queries = is_long ? 700 : many ? 150 : 70;
    const int32_t most_keys = is_long ? 4000 : 260;
    const bool equal = dice_.one_in(8);
    const int32_t last_kind = dice_.one_in(5) ? 1 : 7;
    const bool offsets = dice_.one_in(4);
    const bool loose = case_.device_lengths && !dice_.one_in(3);

    int64_t elements_left = 10'000'000;
    SequenceCase sequence;
    for (int32_t index = 0; index < count && elements_left > 0; ++index) {
      if (index == 0 || !equal)
        sequence = draw_sequence(dice_.between(0, last_kind), most_queries, most_keys);
      if (offsets) sequence.first_key = pick({0, 8, 64, dice_.between(1, 70)});
      if (loose) sequence.surplus = pick({0, 1, 3, dice_.between(1, most_keys / 2)});
      case_.sequences.push_back(sequence);
      elements_left -= (sequence.queries * spec.query_heads + sequence.keys * spec.kv_heads) *
                       (spec.head_size + spec.value_size);
    }
    // With many sequences, a batch entry for each would be mostly padding.
    if (many && !equal) {
      case_.packed_keys = true;
      if (case_.packing == QueryPacking::entries && last_kind > 1) case_.packing = QueryPacking::padded;
    }
  }

  Dice dice_;
  bool tuned_;
  AttentionCase case_;
};

}  // namespace

AttentionCase draw_case(uint64_t seed, bool large) { return CaseDraw(seed, large).result(); }

}  // namespace infer_dist::kernels
