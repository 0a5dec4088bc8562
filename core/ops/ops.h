#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/ir/value.h"
#include "core/ops/attention_shape.h"

// The decoder's operations. Each comment gives inputs -> outputs; T, S and R are a step's tokens,
// sequences and logit rows. Inputs may be strided views; outputs are dense. A primed output is its input
// again, so that readers of the new state are ordered after the write.

namespace infer_dist {
namespace op {

// slots [slots, Slot] -> token ids [T, 1], positions [T, 1], KV lengths [S, 1]
// Takes from the slots what the host did not know, and stores the new lengths there. Padding is zero.
struct BeginStep {
  static constexpr auto name = "begin_step";
};

// page table [slots, pages of a sequence], KV lengths -> page table', cache rows [T, 1]
// Enters the step's new pages. A token's cache row is page * page_size + offset; that of padding is -1.
struct MapPages {
  static constexpr auto name = "map_pages";
  int32_t cache_group = 0;
  int32_t cache_groups = 1;
  int32_t page_size = 0;
};

// ids [T, 1], table [entries, width] -> [T, width]
// The table holds the entries from `first_id` on. Any other id gives zeros.
struct Embedding {
  static constexpr auto name = "embedding";
  DType dtype = DType::float32;
  int64_t first_id = 0;
};

// x, weight [1, width], optional bias [1, width] -> normalised x
struct Norm {
  static constexpr auto name = "norm";
  bool centred = false;  // LayerNorm rather than RMSNorm
  float epsilon = 0;
};

// x [rows, groups * width], weight [1, width] -> x, with the RMS norm taken of each group of columns
// The norm's factor is `weight_offset` + weight, summed in float32.
struct GroupedNorm {
  static constexpr auto name = "grouped_norm";
  float epsilon = 0;
  float weight_offset = 0;

  bool operator==(const GroupedNorm&) const = default;
};

// x [rows, in], weight [out, in], optional bias [1, out] -> [rows, out]
// The bias has the type of the output. On the CPU the weight may be narrower than x.
struct Linear {
  static constexpr auto name = "linear";
  bool float32_output = false;
};

// This op and the scaled products are brought in by core/passes/quantize.h.
// x -> [rows, width] in e4m3, scales [rows, blocks] in float32
// x lies from `first_column` on, between zeros. Each block of a row is divided by its float8_scale.
struct Quantize {
  static constexpr auto name = "quantize";
  static constexpr int64_t row_alignment = 16;
  int64_t first_column = 0;
  int64_t width = 0;
  int64_t block = 0;  // the width, or published_scale_block

  constexpr int64_t blocks() const { return width / block; }
};

// x and weight in e4m3, x's scales, the weight's [out, blocks], optional bias -> [rows, out]
// Each block's products are summed, and then scaled.
struct ScaledLinear {
  static constexpr auto name = "scaled_linear";
  DType dtype = DType::float32;  // of the output and the bias
};

// a, b -> a + b
struct Add {
  static constexpr auto name = "add";
};

// a, b -> a * b
struct Multiply {
  static constexpr auto name = "multiply";
};

// x -> factor * x
struct Scale {
  static constexpr auto name = "scale";
  float factor = 1;
};

// x -> cap * tanh(x / cap)
struct SoftCap {
  static constexpr auto name = "soft_cap";
  float cap = 1;
};

// x -> function(x)
struct Activation {
  static constexpr auto name = "activation";
  enum class Function { silu, gelu, gelu_tanh, relu };
  Function function = Function::silu;
};

// x [T, heads * head_size], positions, frequencies [1, head_size / 2] -> rotated x
// Elements i and i + head_size / 2 of a head turn by the float32 product of position and frequency i.
struct Rotary {
  static constexpr auto name = "rotary";
  int32_t head_size = 0;
};

// The rotary embeddings that Rotary cannot give take these two ops, which no fusion or chain takes.
// positions, frequencies [1, pairs], optional long frequencies [1, pairs] -> [T, 2 * pairs] in float32
// The cosine and then the sine of each of Rotary's angles, times `magnitude`. The tokens of a sequence with
// `long_context` take the long frequencies, if there are any.
struct RotaryTable {
  static constexpr auto name = "rotary_table";
  float magnitude = 1;
};

// x [T, heads * head_size], table [T, 2 * pairs] -> rotated x
// Elements i and i + pairs of a head turn by the table's pair i. Those from 2 * pairs on stay as they are.
struct RotateByTable {
  static constexpr auto name = "rotate_by_table";
  int32_t head_size = 0;
};

// k, v [T, kv_heads * head_size], cache rows, K cache, V cache -> K cache', V cache'
// A cache is [pages, kv_heads * page_size * head_size], in their type or in e4m3, which saturates.
struct AppendKv {
  static constexpr auto name = "append_kv";
  int32_t head_size = 0;
  int32_t page_size = 0;
};

// q [T, query_heads * head_size], K cache', V cache', page table', KV lengths, optional ALiBi slopes
// [1, query_heads] in float32 -> as q
// Causal, and run from its plan. Padding rows are left unwritten.
struct Attention {
  static constexpr auto name = "attention";
  AttentionShape shape;
  float scale = 1;
  int32_t plan = 0;    // of the step's; the layers with one window share it
  float soft_cap = 0;  // of the scaled scores; 0 is none
  // The output has room for this many more heads, which stays unwritten, so that all ranks gather one width.
  int32_t spare_heads = 0;
};

// A mixture of experts takes these four ops. A route is one of a row's choices, and has the number
// row * chosen + place. `held` are the experts whose weights are here.
// logits [rows, at least the experts] in float32 -> choices [rows, chosen], their weights in float32
// The likeliest come first, and ties go to the lower id. Padding rows choose `no_expert`, and have no
// weights.
struct Route {
  static constexpr auto name = "route";
  static constexpr int32_t most_experts = 1024;
  static constexpr int32_t most_chosen = 32;
  static constexpr int32_t no_expert = -1;
  int32_t experts = 0;
  int32_t chosen = 0;
  bool among_chosen = false;  // the softmax is over those, rather than over all
};

// choices -> routes [rows * chosen, 1], ends [1, held experts]
// The routes to each held expert in turn, in no order among themselves, and where each expert's end.
struct GroupRoutes {
  static constexpr auto name = "group_routes";
  Range held;
};

// x [rows or routes, in], routes, ends, weight [held experts * outputs, in], optional `up` like it
// -> [routes, outputs]: each route's product with its expert's weight, or with `up`, activation(that) * up's
// The rows of other routes are left unwritten. On the CPU the weights may be narrower than x.
struct ExpertLinear {
  static constexpr auto name = "expert_linear";
  int32_t experts = 0;  // of the whole layer
  int64_t outputs = 0;
  Activation activation;
};

// x in e4m3, routes, ends, x's scales, weight, its scales, optional `up` and its scales -> as ExpertLinear
struct ScaledExpertLinear {
  static constexpr auto name = "scaled_expert_linear";
  ExpertLinear linear;
  DType dtype = DType::float32;  // of the output
};

// y [routes, width], choices, weights -> [rows, width]: the weighted sum over held experts, in the choices'
// order
struct SumExperts {
  static constexpr auto name = "sum_experts";
  Range held;
};

// x [T, width] -> [R, width]: the rows that need logits. Padding is zero.
struct SelectRows {
  static constexpr auto name = "select_rows";
};

// logits [R, at least the tokens] in float32 -> logits', a copy of the rows that need rescoring as they were
// Edits and masks them (core/ops/logits_processing.h). The first columns are the logits of `tokens`.
struct ProcessLogits {
  static constexpr auto name = "process_logits";
  Range tokens;
};

// that copy, results -> results', with the model's own log-probabilities in the rows that need rescoring
struct Rescore {
  static constexpr auto name = "rescore";
  int32_t vocabulary = 0;
};

// logits [R, at least vocabulary] in float32, positions, slots, optional results -> results [R, RowResult]
// Columns past the vocabulary are padding. A sampled token also goes to its slot (0 for non-finite logits).
// Given the results of the three ops below, it fills in the rows that candidates cannot settle.
struct Sample {
  static constexpr auto name = "sample";
  int32_t vocabulary = 0;
};

// Sampling from sharded logits (core/ops/candidates.h). A shard's first columns are the logits of `tokens`.
// shard, positions -> [R, Proposal]
struct ProposeTokens {
  static constexpr auto name = "propose_tokens";
  Range tokens;
};

// shard, positions, slots, every rank's proposals [ranks * R, Proposal] -> results, [R, Tally]
struct ChooseTokens {
  static constexpr auto name = "choose_tokens";
  Range tokens;
};

// every rank's tallies [ranks * R, Tally], slots, results -> results'
struct ChooseInNucleus {
  static constexpr auto name = "choose_in_nucleus";
};

// x -> a view of some of its columns. It needs no kernel.
struct Columns {
  static constexpr auto name = "columns";
  Range range;
};

// x -> x, sharded along `axis`. A sharding constraint: partitioning turns it into a view of the rank's
// columns. It lets a norm span all heads. Shard the projection by features (`Axis{}`), so that it can be
// gathered, take the Norm of the whole row, and then shard that by heads.
struct Reshard {
  static constexpr auto name = "reshard";
  Axis axis;
};

// x -> the sum of every rank's x
struct AllReduce {
  static constexpr auto name = "all_reduce";
  std::string group;
  // Of each row, all ranks but one have only zero bits. Those are added as integers, so nothing is rounded.
  bool disjoint = false;
};

// x [rows, width] -> [ranks * rows, width], rank by rank
struct AllGather {
  static constexpr auto name = "all_gather";
  std::string group;
  int32_t ranks = 1;
};

// x -> x', once it has gone to rank `peer`
struct Send {
  static constexpr auto name = "send";
  std::string group;
  int32_t peer = 0;
};

// nothing -> what rank `peer` sends
struct Receive {
  static constexpr auto name = "receive";
  std::string group;
  int32_t peer = 0;
  MatrixType type;
};

// [ranks * rows, width] -> [rows, the pieces side by side]
// The ranks hold equal pieces, as `even_part` deals them. The width has room for the most that any holds.
struct JoinShards {
  static constexpr auto name = "join_shards";
  int32_t ranks = 1;
  int32_t pieces = ranks;

  INFER_DIST_SHARED int64_t piece_width(int64_t width) const { return width / ceil_div(pieces, ranks); }
  // Where a rank's pieces lie in the output.
  INFER_DIST_SHARED Range place_of(int64_t rank, int64_t width) const {
    const Range own = even_part(pieces, ranks, rank);
    return {own.begin * piece_width(width), own.end * piece_width(width)};
  }
};

// a, b, weight, optional bias -> a + b, its norm
struct AddNorm {
  static constexpr auto name = "add_norm";
  Norm norm;
};

// gate, up -> function(gate) * up
struct GatedActivation {
  static constexpr auto name = "gated_activation";
  Activation activation;
};

// q, positions, frequencies, then AppendKv's inputs -> rotated q, K cache', V cache'
// k is rotated on its way into the cache.
struct RotaryAppend {
  static constexpr auto name = "rotary_append";
  AppendKv append;
};

}  // namespace op

using Op = std::variant<
    op::BeginStep, op::MapPages, op::Embedding, op::Norm, op::Linear, op::Add, op::Multiply, op::Activation,
    op::Rotary, op::AppendKv, op::Attention, op::SelectRows, op::Sample, op::ProposeTokens, op::ChooseTokens,
    op::ChooseInNucleus, op::Columns, op::AllReduce, op::AllGather, op::Send, op::Receive, op::JoinShards,
    op::AddNorm, op::GatedActivation, op::RotaryAppend, op::GroupedNorm, op::Scale, op::SoftCap,
    op::RotaryTable, op::RotateByTable, op::ProcessLogits, op::Rescore, op::Route, op::GroupRoutes,
    op::ExpertLinear, op::SumExperts, op::Quantize, op::ScaledLinear, op::ScaledExpertLinear, op::Reshard>;

struct OpResult {
  MatrixType type;
  int32_t view_of_input = no_id;
  int64_t first_column = 0;
};

// Checks the inputs' shapes and types, and gives those of the outputs.
std::vector<OpResult> infer_results(const Op& op, std::span<const MatrixType> inputs);

const char* name_of(const Op& op);
// Whether a communicator runs it, and not the backend.
bool is_collective(const Op& op);
// Scaled or not. Their second input is the weight.
bool is_dense_product(const Op& op);
// Scaled or not; null for any other op.
const op::ExpertLinear* expert_product(const Op& op);

// The types of the state that a graph keeps.
MatrixType slots_type();
MatrixType cache_type(DType dtype, const AttentionShape& shape);

}  // namespace infer_dist
