// ONNX's Attention and RotaryEmbedding, and InfiniTensor's AttentionKVCache.

#include <algorithm>
#include <cmath>

#include "core/ops/tensor/dense_attention.h"
#include "core/ops/tensor/indexing.h"
#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

Tensor swap_heads_and_tokens(const Tensor& x) { return x.transpose({0, 2, 1, 3}); }

// Takes [batch, heads, tokens, size] as it is, and makes that of [batch, tokens, heads * size].
Tensor split_into_heads(OnnxCall& call, const Tensor& x, const char* attribute) {
  const int64_t heads = call.integer(attribute, 0);
  if (x.axes() == 4) return x;
  if (x.axes() != 3 || heads < 1)
    throw Error("{} must have four axes, or three together with {}", describe(x.type()), attribute);
  return swap_heads_and_tokens(x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}));
}

Tensor join_heads(const Tensor& x) {
  return swap_heads_and_tokens(x).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Tensor mask_as_bias(const Tensor& visible, DType dtype) {
  return where(visible, Tensor::filled(visible.graph(), dtype, {}, 0),
               Tensor::filled(visible.graph(), dtype, {}, -INFINITY));
}

// Attention over tensors of [batch, heads, tokens, size].
struct AttentionProblem {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor bias;     // optional; broadcasts to [batch, heads, queries, keys]
  Tensor lengths;  // optional; int64 [batch]
  op::DenseAttention settings;

  Extents score_shape() const { return with_extent(q.shape(), 3, k.size(2)); }
  void add_bias(const Tensor& more) { bias = bias ? bias + more.cast(bias.dtype()) : more; }

  // Moves the window and the lengths into the bias. Query i is at position i + offset.
  void spell_out_mask(const OnnxCall& call, const Tensor& offset) {
    const Tensor keys = call.arange(k.size(2));
    const Tensor ahead = keys - (call.arange(q.size(2)).unsqueeze(1) + offset);
    Tensor visible =
        combine(Opcode::bit_and, {combine(Opcode::less_equal, {ahead, keys.scalar(settings.mask.right)}),
                                  combine(Opcode::less_equal, {keys.scalar(-settings.mask.left), ahead})});
    if (lengths)
      visible = combine(Opcode::bit_and, {visible, less_than(keys, lengths.reshape({q.size(0), 1, 1, 1}))});
    add_bias(mask_as_bias(visible, q.dtype()));
    settings.mask = {};
    lengths = {};
  }

  // Returns the output, and the scores at the four stages that Attention's qk_matmul_output_mode numbers.
  std::pair<Tensor, std::vector<Tensor>> spelt_out(const OnnxCall& call) const {
    AttentionProblem plain = *this;
    const Tensor length =
        lengths ? lengths.reshape({q.size(0), 1, 1, 1}) : Tensor::integers(call.graph(), {k.size(2)});
    plain.spell_out_mask(
        call, settings.mask.top_left ? length.scalar(0) : length + static_cast<double>(-q.size(2)));
    const auto repeated = [&](const Tensor& heads) {
      const Tensor wide = heads.cast(DType::float32).unsqueeze(2);
      return wide.expand(with_extent(wide.shape(), 2, settings.group))
          .reshape(with_extent(heads.shape(), 1, q.size(1)));
    };
    const Tensor scaled = matmul(q.cast(DType::float32), repeated(k).move_axis(-1, -2)) * settings.scale;
    const double cap = settings.soft_cap;
    const Tensor capped = cap != 0 ? (scaled * (1 / cap)).map(Opcode::tanh) * cap : scaled;
    const Tensor masked = capped + plain.bias.cast(DType::float32);
    const Tensor sees_nothing = equal_to(masked.reduce(ReduceKind::max, {-1}), masked.scalar(-INFINITY));
    const Tensor weights = where(sees_nothing, masked.scalar(0), apply_op(op::Softmax{}, {masked}));
    // The cache's unused part may hold anything, even NaN, which a weight of zero would not remove.
    const Tensor values =
        lengths ? where(less_than(call.arange(k.size(2)).unsqueeze(1), length), v, v.scalar(0)) : v;
    return {matmul(weights, repeated(values)).cast(q.dtype()), {scaled, capped, masked, weights}};
  }

  Tensor solve(const OnnxCall& call) const {
    const Tensor queries = swap_heads_and_tokens(q);
    const Tensor values = swap_heads_and_tokens(v);
    if (!op::DenseAttention::supports(queries.type(), values.type()) || v.dtype() != q.dtype())
      return spelt_out(call).first;
    return swap_heads_and_tokens(
        apply_op(settings, {queries, swap_heads_and_tokens(k), values,
                            bias ? swap_heads_and_tokens(bias.expand(score_shape())) : Tensor(),
                            lengths ? lengths.cast(DType::int32) : Tensor()}));
  }
};

AttentionProblem attention_problem(const Tensor& q, const Tensor& k, const Tensor& v) {
  if (k.size(1) == 0 || q.size(1) % k.size(1) != 0 || q.size(1) > INT16_MAX)
    throw Error("{} query heads cannot share {} KV heads", q.size(1), k.size(1));
  return {q,
          k,
          v,
          {},
          {},
          {.scale = 1 / std::sqrt(static_cast<float>(q.size(3))),
           .group = static_cast<int32_t>(q.size(1) / k.size(1))}};
}

AttentionMask read_attention_window(OnnxCall& call) {
  const auto side = [&](const char* name) {
    const int64_t size = call.integer(name, -1);
    return static_cast<int32_t>(size < 0 ? AttentionMask::unbounded
                                         : std::min<int64_t>(size, AttentionMask::unbounded));
  };
  const int32_t right = side("right_window_size");
  return {side("left_window_size"), call.flag("is_causal") ? 0 : right};
}

OnnxResults lower_attention(OnnxCall& call) {
  call.ignore("softmax_precision");
  const Tensor past_k = call.optional_input(4);
  const Tensor past_v = call.optional_input(5);
  const auto with_past = [&](size_t at, const Tensor& past) {
    const Tensor fresh = split_into_heads(call, call.input(at), "kv_num_heads");
    return past ? concat({past, fresh}, 2) : fresh;
  };
  AttentionProblem problem = attention_problem(split_into_heads(call, call.input(0), "q_num_heads"),
                                               with_past(1, past_k), with_past(2, past_v));
  const int64_t keys = problem.k.size(2);
  problem.settings.scale = call.real("scale", problem.settings.scale);
  problem.settings.soft_cap = std::max(call.real("softcap", 0), 0.F);
  problem.settings.mask = read_attention_window(call);
  if (const Tensor mask = call.optional_input(3)) {
    const Tensor bias =
        mask.dtype() == DType::boolean ? mask_as_bias(mask, problem.q.dtype()) : mask.cast(problem.q.dtype());
    if (bias.size(-1) > keys) throw Error("its mask has {} columns for {} keys", bias.size(-1), keys);
    problem.bias = bias.pad(-1, 0, keys - bias.size(-1), bias.scalar(-INFINITY));
  }
  if (const Tensor lengths = call.optional_input(6)) {
    if (past_k) throw Error("nonpad_kv_seqlen cannot be combined with past_key");
    call.check_indices(lengths, keys + 1, false);
    problem.lengths = lengths.cast(DType::int64);
  } else if (const int64_t offset = past_k ? past_k.size(2) : 0; offset == 0) {
    problem.settings.mask.top_left = true;
  } else if (offset != keys - problem.q.size(2)) {
    // Our kernels align the queries only with the first or the last key.
    problem.spell_out_mask(call, Tensor::integers(call.graph(), {offset}));
  }

  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw Error("qk_matmul_output_mode is {}", stage);
  const Tensor y = problem.solve(call);
  return {call.input(0).axes() == 3 ? join_heads(y) : y, problem.k, problem.v,
          call.wants_output(3) ? problem.spelt_out(call).second[stage].cast(y.dtype()) : Tensor()};
}

OnnxResults lower_rotary_embedding(OnnxCall& call) {
  const Tensor x = split_into_heads(call, call.input(0), "num_heads");
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const int64_t pairs = (rotated != 0 ? rotated : x.size(3)) / 2;
  if (pairs < 1 || 2 * pairs > x.size(3))
    throw Error("it cannot rotate {} of a head's {} elements", rotated, x.size(3));
  const Tensor positions = call.optional_input(3);
  if (positions) call.check_indices(positions, std::min(call.input(1).size(0), call.input(2).size(0)));
  const auto angles = [&](size_t at) {
    const Tensor table = positions ? call.input(at).take(0, positions) : call.input(at);
    if (table.axes() != 3 || table.size(2) != pairs)
      throw Error("its caches must have {} columns, and give a row for each token", pairs);
    return table.unsqueeze(1);
  };
  const bool interleaved = call.flag("interleaved");
  const Tensor first = x.slice(3, 0, pairs, interleaved ? 2 : 1);
  const Tensor second = x.slice(3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const Tensor real = angles(1) * first - angles(2) * second;
  const Tensor imaginary = angles(2) * first + angles(1) * second;
  const Tensor rest = x.slice(3, {2 * pairs, x.size(3)});
  const Tensor y = interleaved ? concat({concat({real.unsqueeze(4), imaginary.unsqueeze(4)}, 4)
                                             .reshape(with_extent(x.shape(), 3, 2 * pairs)),
                                         rest},
                                        3)
                               : concat({real, imaginary, rest}, 3);
  return call.input(0).axes() == 3 ? join_heads(y) : y;
}

// The cache positions of the new tokens, as [batch, tokens]. `given` has the first of them, or all, for each
// sequence or for all sequences alike.
Tensor cache_positions(OnnxCall& call, const Tensor& given, int64_t batch, int64_t tokens) {
  const bool is_for_each =
      given.axes() > 0 && given.size(0) == batch && (given.axes() > 1 || tokens == 1 || batch != tokens);
  const Tensor rows = given.cast(DType::int64).matrix(is_for_each ? 1 : 0);
  if (rows.size(1) != 1 && rows.size(1) != tokens)
    throw Error("position_id is {}, for {} sequences of {} new tokens", describe(given.type()), batch,
                tokens);
  const Tensor positions = tokens > 1 ? rows.slice(1, {0, 1}) + call.arange(tokens) : rows;
  // Zero is the only valid index into one element.
  if (rows.size(1) > 1)
    call.check_indices(rows - positions, 1, false,
                       "the positions of a sequence's new tokens must be consecutive");
  return positions.expand({batch, tokens});
}

OnnxResults lower_cached_attention(OnnxCall& call) {
  const Tensor q = call.input(2);
  if (q.axes() != 4 || q.elements() == 0) throw Error("q must be [batch, heads, tokens, size]");
  const Tensor positions = cache_positions(call, call.input(5), q.size(0), q.size(2));
  call.check_indices(positions, call.input(0).size(2), false);
  // A negative position must write nothing, rather than count from the end.
  const Tensor targets = where(less_than(positions, positions.scalar(0)),
                               positions.scalar(static_cast<double>(call.input(0).size(2))), positions);
  const auto updated = [&](const Tensor& cache, const Tensor& fresh) {
    if (call.graph().value(call.graph().owner(cache.id())).storage != Storage::input)
      throw Error("its caches must be inputs of the graph, in the type that it computes in");
    if (fresh.shape() != with_extent(cache.shape(), 2, q.size(2)))
      throw Error("{} does not fit a cache of {}", describe(fresh.type()), describe(cache.type()));
    const Tensor indices = targets.reshape({q.size(0), 1, q.size(2), 1}).expand(fresh.shape());
    return apply_op(op::Scatter{.axis = 2, .in_place = true}, {cache, indices, fresh});
  };
  AttentionProblem problem =
      attention_problem(q, updated(call.input(0), call.input(3)), updated(call.input(1), call.input(4)));
  problem.settings.mask.right = 0;
  problem.lengths = (positions.slice(1, {q.size(2) - 1, q.size(2)}) + 1).reshape({q.size(0)});
  return {problem.solve(call), problem.k, problem.v};
}

}  // namespace

void add_attention_lowerings(OnnxLowerings& table) {
  table["Attention"] = lower_attention;
  table["AttentionKVCache"] = lower_cached_attention;
  table["RotaryEmbedding"] = lower_rotary_embedding;
}

}  // namespace infer_dist::models
