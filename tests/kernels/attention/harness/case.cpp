#include "tests/kernels/attention/harness/case.h"

#include <fmt/format.h>

namespace infer_dist::kernels {
namespace {

std::string describe(const Arrangement& arrangement) {
  return fmt::format("axes {} gap {} step {}", fmt::join(arrangement.order, ""), arrangement.gap,
                     arrangement.step);
}

template <typename Choice>
const char* name_among(Choice choice, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<int>(choice)];
}

}  // namespace

std::string describe(const AttentionCase& problem) {
  const AttentionSpec& spec = problem.spec;
  std::string text = fmt::format(
      "seed {}: {}/{} heads (group {}, offset {}) of {}/{}; q {}, kv {}, out {}; left {}, right {}, top left "
      "{}; "
      "fixed order {}, splits {}\n",
      problem.seed, spec.query_heads, spec.kv_heads, spec.group, spec.group_offset, spec.head_size,
      spec.value_size, name_of(spec.query_dtype), name_of(spec.kv_dtype),
      name_of(problem.out_dtype.value_or(spec.query_dtype)), spec.mask.left, spec.mask.right,
      spec.mask.top_left, problem.options.fixed_order, problem.options.splits);
  text += fmt::format(
      "  queries {}; page size {}, {}, packed keys {}, device lengths {}, skipped pages {}; q {}, k {}, v "
      "{}, out {}\n",
      name_among(problem.packing, {"in entries", "packed", "padded"}), spec.page_size,
      name_among(problem.page_form, {"host table", "host list", "device table", "device list"}),
      problem.packed_keys, problem.device_lengths, problem.skipped_pages, describe(problem.q_arrangement),
      describe(problem.k_arrangement), describe(problem.v_arrangement), describe(problem.out_arrangement));
  text += fmt::format(
      "  sharpness {}, shift {}, scales {}, gain {}, soft cap {}, alibi {}, bias {}, custom mask {}, "
      "repeated axes {}, "
      "dropout {}, device seed {}; lse {}, scores {}, probabilities {}\n",
      problem.sharpness, problem.shift,
      name_among(problem.scales, {"none", "of scores", "values", "tensors"}), problem.out_gain,
      problem.soft_cap, problem.alibi, problem.bias ? name_of(*problem.bias) : "none", problem.custom_mask,
      problem.repeated_axes, problem.dropout, problem.device_seed, problem.lse, problem.scores,
      problem.probabilities);
  if (const AppendCase& append = problem.append; append.form != AppendForm::none) {
    text += fmt::format("  append {} of {}, {} pairs, interleaved {}, in place {}\n",
                        name_among(append.form, {"none", "plain", "by frequencies", "by tables"}),
                        name_of(append.dtype), append.pairs, append.interleaved, append.in_place);
  }
  text += "  queries/keys+surplus@first:";
  for (const SequenceCase& sequence : problem.sequences) {
    text += fmt::format(" {}/{}", sequence.queries, sequence.keys);
    if (sequence.surplus > 0) text += fmt::format("+{}", sequence.surplus);
    if (sequence.first_key > 0) text += fmt::format("@{}", sequence.first_key);
  }
  return text;
}

AttentionCase plain_case(std::vector<SequenceCase> sequences, int32_t head_size, int32_t value_size) {
  return {.spec = {.query_heads = 8,
                   .kv_heads = 2,
                   .head_size = head_size,
                   .value_size = value_size > 0 ? value_size : head_size,
                   .group = 4,
                   .page_size = 16,
                   .mask = {.right = 0}},
          .sequences = std::move(sequences)};
}

}  // namespace infer_dist::kernels
