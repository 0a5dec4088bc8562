#include "core/ops/attention.h"
#include "core/ops/collectives.h"
#include "core/ops/gather.h"
#include "core/ops/rope.h"
#include "core/ops/sample.h"
#include "tests/core/small_graphs.h"
#include "tests/support/errors.h"

namespace infer_dist {
namespace {

template <typename Kind>
std::string first_output(const Kind& kind, const InputsOf<Kind, TensorType>& in) {
  return describe(Op(kind).infer(list_operands<TensorType>(in)).at(0).type);
}

template <typename Kind>
void expect_refusal(const Kind& kind, const InputsOf<Kind, TensorType>& in, const char* reason) {
  EXPECT_THAT([&] { first_output(kind, in); }, throws_naming(reason)) << Kind::name;
}

TEST(ShapeInference, GivesTheOutputsTypes) {
  const StepInputs<TensorType> step = step_input_types();
  const TensorType x = token_rows(8, DType::bfloat16);
  const TensorType weight = matrix_type(DType::bfloat16, 24, 8);
  EXPECT_EQ(first_output(op::Linear{}, {x, weight}), "bfloat16[T, 24]");
  EXPECT_EQ(first_output(op::Linear{DType::float32}, {x, weight}), "float32[T, 24]");
  EXPECT_EQ(first_output(op::SelectRows{}, {x, step.counts, step.rows}), "bfloat16[R, 8]");
  EXPECT_EQ(first_output(op::AllGather{"g", 3}, {x}), "bfloat16[3T, 8]");
  EXPECT_EQ(first_output(op::JoinShards{3}, {matrix_type(DType::float32, {symbol::tokens, 3}, 8)}),
            "float32[T, 24]");
}

TEST(ShapeInference, OnlyViewsAndCollectivesTakeOtherRanksThanTwo) {
  const TensorType images(DType::float16, {symbol::sequences, 3, 8, 8});
  EXPECT_EQ(first_output(op::Slice{2, {1, 5}}, {images}), "float16[S, 3, 4, 8]");
  EXPECT_EQ(first_output(op::AllGather{"g", 2}, {images}), "float16[2S, 3, 8, 8]");
  expect_refusal(op::Slice{0, {0, 1}}, {images}, "constant dimension");
  expect_refusal(op::Scale{}, {images}, "float16[S, 3, 8, 8] is not a matrix");
}

TEST(ShapeInference, RefusesInputsThatDoNotSuitALayer) {
  const TensorType x = token_rows(16);
  const TensorType ids = token_rows(1, DType::int32);
  const TensorType weight = matrix_type(DType::float32, 24, 16);
  const TensorType vector = matrix_type(DType::float32, 1, 4);
  expect_refusal(op::Linear{}, {x}, "an operand is missing");
  expect_refusal(op::Add{}, {x, token_rows(16, DType::float16)}, "same dtype and shape");
  expect_refusal(op::Multiply{}, {ids, ids}, "same dtype and shape");
  expect_refusal(op::Linear{}, {token_rows(24), weight}, "width");
  expect_refusal(op::Linear{}, {x, weight, vector}, "a vector");
  expect_refusal(op::Linear{}, {.x = x, .weight = weight, .x_scales = token_rows(1)}, "quantised alike");
  expect_refusal(op::Norm{}, {.x = x, .weight = vector, .residual = x}, "a vector");
  expect_refusal(op::Norm{.group_size = 4}, {token_rows(6), vector}, "whole groups");
  expect_refusal(op::Norm{.centred = true, .group_size = 4}, {x, vector}, "only an RMSNorm");
  expect_refusal(op::Embedding{}, {x, weight}, "ids");
  expect_refusal(op::Rope{6}, {x, ids, vector}, "whole heads");
  expect_refusal(op::Rope{4}, {x, ids, vector}, "more frequencies");
  expect_refusal(op::Rope{8}, {x, ids, vector, matrix_type(DType::float32, 1, 3), ids}, "a vector");
  expect_refusal(op::Rope{8}, {x, ids, vector, vector}, "long-context flags");
  expect_refusal(op::Slice::columns({8, 17}), {x}, "outside");
  expect_refusal(op::JoinShards{2}, {x}, "every rank");

  const op::Attention attention{
      {.query_heads = 2, .kv_heads = 1, .head_size = 8, .group = 2, .page_size = 4}};
  op::Attention straddling = attention;
  straddling.shape.group_offset = 1;
  const TensorType cache = attention.cache_type(DType::float32);
  const TensorType table = matrix_type(DType::int32, symbol::slots, 4);
  const TensorType lengths = integer_per(symbol::sequences);
  expect_refusal(attention, {x, cache, cache, table, lengths, vector}, "a vector");
  expect_refusal(op::AppendKv{8, 4}, {x, x, ids, cache, cache}, "caches");
  expect_refusal(attention, {token_rows(8), cache, cache, table, lengths}, "number of heads");
  expect_refusal(straddling, {x, cache, cache, table, lengths}, "GQA groups");
  expect_refusal(attention, {x, cache, cache, lengths, table}, "page table");
}

TEST(ShapeInference, RefusesInputsThatDoNotSuitSampling) {
  const StepInputs<TensorType> step = step_input_types();
  const TensorType ids = token_rows(1, DType::int32);
  const TensorType logits = matrix_type(DType::float32, symbol::logit_rows, 16);
  expect_refusal(op::Sample{17}, {logits, ids, slots_type(), step.counts, step.rows}, "vocabulary");
  expect_refusal(op::Sample{16}, {logits, ids, slots_type()}, "the step's counts");
  expect_refusal(op::Sample{16}, {logits, ids, slots_type(), step.counts, step.rows, logits},
                 "results so far");
  expect_refusal(op::ProposeTokens{{3, 20}}, {logits, ids, step.counts, step.rows}, "vocabulary");
  expect_refusal(op::ChooseTokens{{3, 19}}, {logits, ids, slots_type(), logits, step.counts, step.rows},
                 "proposals");
  expect_refusal(op::ChooseInNucleus{}, {logits, slots_type(), logits, step.counts, step.rows}, "tallies");
}

}  // namespace

}  // namespace infer_dist
