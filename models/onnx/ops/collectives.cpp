// InfiniTensor's collectives, which join all the ranks of the job. Every rank runs every one of these nodes,
// whether or not it uses the result.

#include "core/ops/collectives.h"

#include <algorithm>
#include <array>

#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

const TensorParallel& ranks_of(const OnnxCall& call) { return call.state().request.ranks; }

Tensor add_collective(OnnxCall& call, const Op& op, std::vector<ValueId> inputs) {
  Graph& graph = call.graph();
  const ValueId result = graph.add_node(graph.scope(), op, std::move(inputs))[0];
  graph.keep(result);
  return {graph, result};
}

// Nothing has to travel between the ranks in these cases.
bool is_local(const OnnxCall& call, const Tensor& x) { return ranks_of(call).size == 1 || x.elements() == 0; }

// Every rank's x, along a new first axis.
Tensor stack_ranks(OnnxCall& call, const Tensor& x) {
  const TensorParallel& ranks = ranks_of(call);
  const Tensor own = x.unsqueeze(0);
  if (is_local(call, x)) return own.expand(with_extent(own.shape(), 0, ranks.size));
  return add_collective(call, op::AllGather{ranks.group, ranks.size}, {own.id()});
}

int32_t rank_attribute(OnnxCall& call, const char* name, std::optional<int64_t> otherwise = {}) {
  const int64_t rank = call.integer(name, otherwise);
  if (rank < 0 || rank >= ranks_of(call).size)
    throw Error("its {} is rank {}, but the job has {}", name, rank, ranks_of(call).size);
  return static_cast<int32_t>(rank);
}

OnnxResults lower_all_gather(OnnxCall& call) {
  const Tensor x = call.input(0);
  const int32_t ranks = ranks_of(call).size;
  if (std::cmp_not_equal(call.output_count(), ranks))
    throw Error("it has {} outputs, one for each rank, but the job has {}", call.output_count(), ranks);
  const Tensor stacked = stack_ranks(call, x);
  std::vector<Tensor> parts(ranks);
  for (int32_t rank = 0; rank < ranks; ++rank)
    parts[rank] = stacked.slice(0, {rank, rank + 1}).reshape(x.shape());
  return parts;
}

OnnxResults lower_broadcast(OnnxCall& call) {
  const Tensor x = call.input(0);
  const op::Broadcast broadcast{ranks_of(call).group, rank_attribute(call, "root", 0), x.type()};
  return is_local(call, x)
             ? x
             : add_collective(call, broadcast, {ranks_of(call).rank == broadcast.root ? x.id() : no_value});
}

// The source and the destination of a Send or a Recv.
std::pair<int32_t, int32_t> read_route(OnnxCall& call) {
  const std::pair route(rank_attribute(call, "source"), rank_attribute(call, "destination"));
  if (route.first == route.second) throw Error("its source is its destination");
  return route;
}

OnnxResults lower_send(OnnxCall& call) {
  const Tensor x = call.input(0);
  const auto [source, destination] = read_route(call);
  if (ranks_of(call).rank == source && !is_local(call, x))
    add_collective(call, op::Send{ranks_of(call).group, destination}, {x.id()});
  return x;
}

// Any rank but the destination gets zeros. An input only orders the node after another.
OnnxResults lower_receive(OnnxCall& call) {
  call.optional_input(0);
  const auto [source, destination] = read_route(call);
  const Tensor zeros = Tensor::filled(call.graph(), call.dtype("dataType"), call.integers("shape"), 0);
  if (ranks_of(call).rank != destination || is_local(call, zeros)) return zeros;
  return add_collective(call, op::Receive{ranks_of(call).group, source, zeros.type()}, {});
}

}  // namespace

Tensor lower_all_reduce(OnnxCall& call, const Tensor& x, ReduceKind kind) {
  if (is_local(call, x)) return x;
  // Communicators reduce few integer types, and differ on NaN in a minimum or a maximum.
  if (!is_float(x.dtype()) || kind == ReduceKind::min || kind == ReduceKind::max)
    return stack_ranks(call, x).reduce(kind, {0}).reshape(x.shape());
  const Reduction reduction = kind == ReduceKind::sum    ? Reduction::sum
                              : kind == ReduceKind::mean ? Reduction::mean
                                                         : Reduction::product;
  return add_collective(call, op::AllReduce{.group = ranks_of(call).group, .reduction = reduction}, {x.id()});
}

bool is_onnx_collective(const OnnxNode& node) {
  constexpr std::array others = {"AllGather", "Broadcast", "Recv", "Send"};
  return node.type.starts_with("AllReduce") || node.attributes.contains("communicator") ||
         std::ranges::count(others, node.type) > 0;
}

void add_collective_lowerings(OnnxLowerings& table) {
  const auto add = [&](const char* name, ReduceKind kind) {
    table[name] = [kind](OnnxCall& call) { return lower_all_reduce(call, call.input(0), kind); };
  };
  add("AllReduceAvg", ReduceKind::mean);
  add("AllReduceMax", ReduceKind::max);
  add("AllReduceMin", ReduceKind::min);
  add("AllReduceProd", ReduceKind::product);
  add("AllReduceSum", ReduceKind::sum);
  table["AllGather"] = lower_all_gather;
  table["Broadcast"] = lower_broadcast;
  table["Recv"] = lower_receive;
  table["Send"] = lower_send;
}

}  // namespace infer_dist::models
