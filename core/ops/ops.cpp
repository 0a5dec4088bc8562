#include "core/ops/ops.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/ops/candidates.h"

namespace infer_dist {
namespace {

using Types = std::span<const MatrixType>;
using Results = std::vector<OpResult>;

constexpr MatrixType per_token{DType::int32, {Extent::tokens}, 1};
constexpr MatrixType per_sequence{DType::int32, {Extent::sequences}, 1};

void expect(bool holds, const char* rule) {
  if (!holds) throw Error("{}", rule);
}

void expect_count(Types inputs, size_t least, size_t most) {
  if (inputs.size() < least || inputs.size() > most) {
    throw Error("it takes {} to {} inputs, not {}", least, most, inputs.size());
  }
}

void expect_count(Types inputs, size_t count) { expect_count(inputs, count, count); }

void expect_vector(const MatrixType& vector, DType dtype, int64_t width) {
  expect(vector == MatrixType{dtype, {}, width}, "a vector has the wrong type or width");
}

void expect_heads(const MatrixType& x, int32_t head_size) {
  expect(is_float(x.dtype) && x.rows == per_token.rows && head_size > 0 && x.columns % head_size == 0,
         "it needs whole heads for each token");
}

void expect_page_table(const MatrixType& table) {
  expect(table.dtype == DType::int32 && table.rows == Dim{Extent::slots}, "it needs a page table");
}

Results same_pair(Types in) {
  expect_count(in, 2);
  expect(in[0] == in[1] && is_float(in[0].dtype), "it needs two equal float matrices");
  return {{in[0]}};
}

Results same_as_input(Types in) {
  expect_count(in, 1);
  return {{in[0]}};
}

Results infer(const op::BeginStep&, Types in) {
  expect_count(in, 1);
  expect(in[0] == slots_type(), "it needs the slots");
  return {{per_token}, {per_token}, {per_sequence}};
}

Results infer(const op::MapPages&, Types in) {
  expect_count(in, 2);
  expect_page_table(in[0]);
  expect(in[1] == per_sequence, "it needs the KV lengths");
  return {{in[0], 0}, {per_token}};
}

Results infer(const op::Embedding& embedding, Types in) {
  expect_count(in, 2);
  expect(in[0] == per_token && in[1].rows.extent == Extent::one, "it needs ids and a table");
  return {{{embedding.dtype, in[0].rows, in[1].columns}}};
}

Results infer(const op::Norm&, Types in) {
  expect_count(in, 2, 3);
  for (const MatrixType& vector : in.subspan(1)) expect_vector(vector, in[0].dtype, in[0].columns);
  return {{in[0]}};
}

Results infer(const op::GroupedNorm&, Types in) {
  expect_count(in, 2);
  expect_vector(in[1], in[0].dtype, in[1].columns);
  expect(in[1].columns > 0 && in[0].columns % in[1].columns == 0, "it needs whole groups");
  return {{in[0]}};
}

Results infer(const op::Linear& linear, Types in) {
  expect_count(in, 2, 3);
  expect(in[1].rows.extent == Extent::one && in[1].columns == in[0].columns,
         "the weight's width differs from x's");
  const DType dtype = linear.float32_output ? DType::float32 : in[0].dtype;
  if (in.size() == 3) expect_vector(in[2], dtype, in[1].rows.factor);
  return {{{dtype, in[0].rows, in[1].rows.factor}}};
}

Results infer(const op::Quantize& layout, Types in) {
  expect_count(in, 1);
  expect(is_float(in[0].dtype) && layout.first_column >= 0 &&
             layout.first_column + in[0].columns <= layout.width &&
             layout.width % op::Quantize::row_alignment == 0 && layout.block > 0 &&
             layout.width % layout.block == 0 &&
             (layout.block == layout.width || layout.block == published_scale_block),
         "it needs floats that fit whole blocks");
  return {{{DType::float8_e4m3, in[0].rows, layout.width}}, {{DType::float32, in[0].rows, layout.blocks()}}};
}

// The matrix that these stand for.
MatrixType dequantized(const MatrixType& elements, const MatrixType& scales, int64_t blocks, DType dtype) {
  expect(elements.dtype == DType::float8_e4m3 && scales == MatrixType{DType::float32, elements.rows, blocks},
         "it needs e4m3 with a scale for each block of a row");
  return {dtype, elements.rows, elements.columns};
}

Results infer(const op::ScaledLinear& linear, Types in) {
  expect_count(in, 4, 5);
  std::vector plain{dequantized(in[0], in[2], in[2].columns, linear.dtype),
                    dequantized(in[1], in[3], in[2].columns, linear.dtype)};
  if (in.size() == 5) plain.push_back(in[4]);
  return infer(op::Linear{}, plain);
}

Results infer(const op::Add&, Types in) { return same_pair(in); }
Results infer(const op::Multiply&, Types in) { return same_pair(in); }
Results infer(const op::GatedActivation&, Types in) { return same_pair(in); }

Results infer(const op::Activation&, Types in) { return same_as_input(in); }
Results infer(const op::Scale&, Types in) { return same_as_input(in); }
Results infer(const op::SoftCap&, Types in) { return same_as_input(in); }

Results infer(const op::Rotary& rotary, Types in) {
  expect_count(in, 3);
  expect_heads(in[0], rotary.head_size);
  expect(in[1] == per_token && rotary.head_size % 2 == 0, "it needs positions and an even head size");
  expect_vector(in[2], DType::float32, rotary.head_size / 2);
  return {{in[0]}};
}

Results infer(const op::RotaryTable&, Types in) {
  expect_count(in, 2, 3);
  expect(in[0] == per_token, "it needs the positions");
  for (const MatrixType& vector : in.subspan(1)) expect_vector(vector, DType::float32, in[1].columns);
  return {{{DType::float32, per_token.rows, 2 * in[1].columns}}};
}

Results infer(const op::RotateByTable& rotate, Types in) {
  expect_count(in, 2);
  expect_heads(in[0], rotate.head_size);
  expect(in[1].dtype == DType::float32 && in[1].rows == per_token.rows && in[1].columns % 2 == 0 &&
             in[1].columns <= rotate.head_size,
         "it needs a rotary table that fits a head");
  return {{in[0]}};
}

Results infer(const op::AppendKv& append, Types in) {
  expect_count(in, 5);
  expect_heads(in[0], append.head_size);
  expect(in[0] == in[1] && in[2] == per_token, "it needs equal K and V, and cache rows");
  expect(
      in[3] == in[4] && in[3].rows == Dim{Extent::pages} && in[3].columns == in[0].columns * append.page_size,
      "the caches do not suit K and V");
  return {{in[3], 3}, {in[4], 4}};
}

Results infer(const op::Attention& attention, Types in) {
  const AttentionShape& shape = attention.shape;
  expect_count(in, 5, 6);
  expect_heads(in[0], shape.head_size);
  expect(in[0].columns == int64_t{shape.query_heads} * shape.head_size, "q has another number of heads");
  expect(shape.group > 0 && ceil_div(shape.query_heads + shape.group_offset, shape.group) == shape.kv_heads,
         "the query heads do not map onto the KV heads");
  expect(in[1] == cache_type(in[0].dtype, shape) && in[1] == in[2], "the caches do not suit the heads");
  expect_page_table(in[3]);
  expect(in[4] == per_sequence, "it needs the KV lengths");
  if (in.size() == 6) expect_vector(in[5], DType::float32, shape.query_heads);
  return {{{in[0].dtype, in[0].rows, in[0].columns + int64_t{attention.spare_heads} * shape.head_size}}};
}

Results infer(const op::Route& route, Types in) {
  expect_count(in, 1);
  expect(in[0].dtype == DType::float32 && in[0].columns >= route.experts &&
             (in[0].rows == per_token.rows || in[0].rows == Dim{Extent::logit_rows}),
         "it needs float32 logits over the experts");
  expect(route.chosen > 0 && route.chosen <= std::min(route.experts, op::Route::most_chosen) &&
             route.experts <= op::Route::most_experts,
         "it has too many experts or choices");
  return {{{DType::int32, in[0].rows, route.chosen}}, {{DType::float32, in[0].rows, route.chosen}}};
}

Dim routes_of(const MatrixType& choices) { return {choices.rows.extent, choices.columns}; }

Results infer(const op::GroupRoutes& group, Types in) {
  expect_count(in, 1);
  expect(in[0].dtype == DType::int32 && in[0].rows.factor == 1, "it needs the choices");
  return {{{DType::int32, routes_of(in[0]), 1}}, {{DType::int32, {}, group.held.size()}}};
}

Results infer(const op::ExpertLinear& linear, Types in) {
  expect_count(in, 4, 5);
  expect(in[1].dtype == DType::int32 && (in[0].rows == in[1].rows || in[0].rows == Dim{in[1].rows.extent}),
         "it needs the routes of x");
  for (const MatrixType& weight : in.subspan(3)) {
    expect(weight.rows == Dim{Extent::one, in[2].columns * linear.outputs} && weight.columns == in[0].columns,
           "a weight does not suit x and the experts");
  }
  return {{{in[0].dtype, in[1].rows, linear.outputs}}};
}

Results infer(const op::ScaledExpertLinear& scaled, Types in) {
  expect(in.size() == 6 || in.size() == 8, "it takes 6 or 8 inputs");
  std::vector plain{dequantized(in[0], in[3], in[3].columns, scaled.dtype), in[1], in[2]};
  for (size_t index = 4; index < in.size(); index += 2)
    plain.push_back(dequantized(in[index], in[index + 1], in[3].columns, scaled.dtype));
  return infer(scaled.linear, plain);
}

Results infer(const op::SumExperts&, Types in) {
  expect_count(in, 3);
  expect(in[0].rows == routes_of(in[1]) && in[2] == MatrixType{DType::float32, in[1].rows, in[1].columns},
         "it needs a row and a weight for each choice");
  return {{{in[0].dtype, in[1].rows, in[0].columns}}};
}

Results infer(const op::SelectRows&, Types in) {
  expect_count(in, 1);
  expect(in[0].rows == per_token.rows, "it needs a row for each token");
  return {{{in[0].dtype, {Extent::logit_rows}, in[0].columns}}};
}

template <typename Record>
constexpr MatrixType per_logit_row(int64_t ranks = 1) {
  return {DType::uint8, {Extent::logit_rows, ranks}, sizeof(Record)};
}

void expect_logit_rows(const MatrixType& type, int64_t tokens) {
  expect(type.dtype == DType::float32 && type.rows == Dim{Extent::logit_rows} && type.columns >= tokens,
         "it needs float32 logits over the vocabulary");
}

void expect_logits(Types in, int64_t tokens) {
  expect_logit_rows(in[0], tokens);
  expect(in[1] == per_token, "it needs the positions");
}

Results infer(const op::ProcessLogits& process_logits, Types in) {
  expect_count(in, 1);
  expect_logit_rows(in[0], process_logits.tokens.size());
  return {{in[0], 0}, {in[0]}};
}

Results infer(const op::Rescore& rescore, Types in) {
  expect_count(in, 2);
  expect_logit_rows(in[0], rescore.vocabulary);
  expect(in[1] == per_logit_row<RowResult>(), "it needs the results so far");
  return {{in[1], 1}};
}

Results infer(const op::Sample& sample, Types in) {
  expect_count(in, 3, 4);
  expect_logits(in, sample.vocabulary);
  expect(in[2] == slots_type(), "it needs the slots");
  if (in.size() == 3) return {{per_logit_row<RowResult>()}};
  expect(in[3] == per_logit_row<RowResult>(), "it needs the results so far");
  return {{in[3], 3}};
}

Results infer(const op::ProposeTokens& propose, Types in) {
  expect_count(in, 2);
  expect_logits(in, propose.tokens.size());
  return {{per_logit_row<Proposal>()}};
}

Results infer(const op::ChooseTokens& choose, Types in) {
  expect_count(in, 4);
  expect_logits(in, choose.tokens.size());
  expect(in[2] == slots_type() && in[3] == per_logit_row<Proposal>(in[3].rows.factor),
         "it needs the slots and the proposals");
  return {{per_logit_row<RowResult>()}, {per_logit_row<Tally>()}};
}

Results infer(const op::ChooseInNucleus&, Types in) {
  expect_count(in, 3);
  expect(in[0] == per_logit_row<Tally>(in[0].rows.factor) && in[1] == slots_type() &&
             in[2] == per_logit_row<RowResult>(),
         "it needs the tallies, the slots and the results so far");
  return {{in[2], 2}};
}

Results infer(const op::Columns& columns, Types in) {
  expect_count(in, 1);
  expect(!columns.range.empty() && intersect(columns.range, {0, in[0].columns}) == columns.range,
         "the columns lie outside the matrix");
  return {{{in[0].dtype, in[0].rows, columns.range.size()}, 0, columns.range.begin}};
}

Results infer(const op::Reshard&, Types in) { return same_as_input(in); }

Results infer(const op::AllReduce& reduce, Types in) {
  expect_count(in, 1);
  expect(!reduce.disjoint || in[0].columns * size_of(in[0].dtype) % size_of(DType::int32) == 0,
         "it needs rows of whole integers");
  return {{in[0]}};
}

Results infer(const op::AllGather& gather, Types in) {
  expect_count(in, 1);
  return {{{in[0].dtype, {in[0].rows.extent, in[0].rows.factor * gather.ranks}, in[0].columns}}};
}

Results infer(const op::Send&, Types in) {
  expect_count(in, 1);
  return {{in[0], 0}};
}

Results infer(const op::Receive& receive, Types in) {
  expect_count(in, 0);
  return {{receive.type}};
}

Results infer(const op::JoinShards& join, Types in) {
  expect_count(in, 1);
  expect(in[0].rows.factor % join.ranks == 0, "it needs the rows of every rank");
  expect(join.pieces >= join.ranks && in[0].columns % ceil_div(join.pieces, join.ranks) == 0,
         "it needs whole pieces on every rank");
  return {{{in[0].dtype,
            {in[0].rows.extent, in[0].rows.factor / join.ranks},
            join.piece_width(in[0].columns) * join.pieces}}};
}

Results infer(const op::AddNorm& fused, Types in) {
  expect_count(in, 3, 4);
  return {same_pair(in.first(2))[0], infer(fused.norm, in.subspan(1))[0]};
}

Results infer(const op::RotaryAppend& fused, Types in) {
  expect_count(in, 8);
  expect(in[6].dtype == in[0].dtype || in[6].dtype == DType::float8_e4m3,
         "it needs caches in the type of q or in e4m3");
  const Results caches = infer(fused.append, in.subspan(3));
  return {
      infer(op::Rotary{fused.append.head_size}, in.first(3))[0], {caches[0].type, 6}, {caches[1].type, 7}};
}

}  // namespace

std::vector<OpResult> infer_results(const Op& op, std::span<const MatrixType> inputs) {
  return std::visit([&](const auto& kind) { return infer(kind, inputs); }, op);
}

const char* name_of(const Op& op) {
  return std::visit([](const auto& kind) { return kind.name; }, op);
}

bool is_collective(const Op& op) {
  return std::holds_alternative<op::AllReduce>(op) || std::holds_alternative<op::AllGather>(op) ||
         std::holds_alternative<op::Send>(op) || std::holds_alternative<op::Receive>(op);
}

bool is_dense_product(const Op& op) {
  return std::holds_alternative<op::Linear>(op) || std::holds_alternative<op::ScaledLinear>(op);
}

const op::ExpertLinear* expert_product(const Op& op) {
  const auto* scaled = std::get_if<op::ScaledExpertLinear>(&op);
  return scaled != nullptr ? &scaled->linear : std::get_if<op::ExpertLinear>(&op);
}

MatrixType slots_type() { return {DType::uint8, {Extent::slots}, sizeof(Slot)}; }

MatrixType cache_type(DType dtype, const AttentionShape& shape) {
  return {
      shape.cache_dtype(dtype), {Extent::pages}, int64_t{shape.kv_heads} * shape.page_size * shape.head_size};
}

}  // namespace infer_dist
