#include "core/passes/partition.h"

#include <map>

#include "core/base/error.h"
#include "core/passes/sort.h"

namespace infer_dist {
namespace {

// How a value of the whole graph lies on the ranks, and this rank's part of it.
struct Placed {
  enum class Kind {
    replicated,
    sharded,  // its columns, along `axis`
    partial,  // the value is the sum over ranks
  };

  ValueId local = no_id;
  Kind kind = Kind::replicated;
  Axis axis;
};

class Partitioner {
 public:
  Partitioner(const Graph& whole, const TensorParallel& parallel, Joining joining)
      : whole_(whole),
        parallel_(parallel),
        gathers_(joining == Joining::gathers),
        placed_(whole.value_count()) {}

  Graph run() && {
    for (const NodeId id : sort_nodes(whole_)) {
      const Node& node = whole_.node(id);
      std::visit([&](const auto& kind) { this->place(node, kind); }, node.op);
    }
    graph_.set_result(replicated(whole_.result()));
    return std::move(graph_);
  }

 private:
  void emit(const Node& node, Op op, std::vector<ValueId> inputs,
            Placed::Kind kind = Placed::Kind::replicated, Axis axis = {}) {
    const std::vector<ValueId> outputs = graph_.add_node(node.name, std::move(op), std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) placed_[node.outputs[i]] = {outputs[i], kind, axis};
  }

  ValueId gather(const std::string& name, ValueId local) {
    return graph_.apply(name, op::AllGather{parallel_.group, parallel_.size}, {local});
  }

  // The whole of a value on every rank; sharded features keep their padding at the end.
  ValueId replicated(ValueId id) {
    Placed& placed = placed_[id];
    const Value& value = whole_.value(id);
    if (placed.local == no_id) {
      placed.local = value.storage == Storage::weight     ? graph_.add_weight(value.name, value.weight)
                     : value.storage == Storage::constant ? graph_.add_constant(value.name, value.constant)
                                                          : graph_.add_state(value.name, value.type);
    }
    if (placed.kind == Placed::Kind::partial && parallel_.size > 1) {
      // Where layers gather, only an embedding is partial, and one rank has each of its rows.
      placed.local = graph_.apply(
          value.name + ".sum", op::AllReduce{.group = parallel_.group, .disjoint = gathers_}, {placed.local});
    } else if (placed.kind == Placed::Kind::sharded && parallel_.size > 1) {
      const op::JoinShards join = join_of(value, placed);
      placed.local = graph_.apply(value.name + ".join", join, {gather(value.name + ".gather", placed.local)});
    }
    placed.kind = Placed::Kind::replicated;
    return placed.local;
  }

  op::JoinShards join_of(const Value& value, const Placed& placed) const {
    const Axis& axis = placed.axis;
    if (axis.kind == Axis::Kind::features) return {parallel_.size};
    if (axis.kind == Axis::Kind::kv_heads ||
        graph_.value(placed.local).type.columns != most_heads(axis) * axis.head_size) {
      throw Error("{} is sharded by heads that cannot be gathered", value.name);
    }
    return {parallel_.size, axis.query_heads};
  }

  int64_t most_heads(const Axis& axis) const { return ceil_div(axis.query_heads, parallel_.size); }

  // The whole of a value on every rank, without what lies past `width`.
  ValueId trimmed(ValueId id, int64_t width) {
    const ValueId local = replicated(id);
    if (graph_.value(local).type.columns == width) return local;
    return graph_.apply(whole_.value(id).name + ".trim", op::Columns{{0, width}}, {local});
  }

  bool is_sharded(ValueId id) const { return placed_[id].kind == Placed::Kind::sharded; }

  ValueId sharded(const Node& node, ValueId id, Axis::Kind kind) const {
    if (!is_sharded(id) || placed_[id].axis.kind != kind) {
      throw Error("node {}: {} is not sharded as {} needs", node.name, whole_.value(id).name,
                  name_of(node.op));
    }
    return placed_[id].local;
  }

  Shard row_shard(const Value& weight) const {
    return shard_of(*weight.row_axis, weight.weight.rows, parallel_);
  }

  // Kept, so that an embedding and the head that is tied to it share their memory.
  ValueId weight_rows(ValueId id) {
    const Value& weight = whole_.value(id);
    const auto [entry, added] = row_slices_.try_emplace(id);
    if (added) entry->second = graph_.add_weight(weight.name, take_rows(weight.weight, row_shard(weight)));
    return entry->second;
  }

  void place_replicated(const Node& node) {
    std::vector<ValueId> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) inputs.push_back(replicated(input));
    emit(node, node.op, std::move(inputs));
  }

  // For an op that treats columns alike. Only the first `count` inputs have the sharded columns.
  void place_columnwise(const Node& node, size_t count) {
    const Placed first = placed_[node.inputs[0]];
    std::vector<ValueId> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (i < count && !(is_sharded(input) && placed_[input].axis == first.axis))
        return place_replicated(node);
      inputs.push_back(i < count ? placed_[input].local : replicated(input));
    }
    emit(node, node.op, std::move(inputs), Placed::Kind::sharded, first.axis);
  }

  void place(const Node& node, const op::Multiply&) { place_columnwise(node, 2); }
  void place(const Node& node, const op::Activation&) { place_columnwise(node, 1); }
  void place(const Node& node, const op::Rotary&) { place_columnwise(node, 1); }
  void place(const Node& node, const op::RotateByTable&) { place_columnwise(node, 1); }
  void place(const Node& node, const op::Scale&) { place_columnwise(node, 1); }
  void place(const Node& node, const op::SoftCap&) { place_columnwise(node, 1); }
  void place(const Node& node, const op::SelectRows&) { place_columnwise(node, 1); }
  void place(const Node& node, const auto&) { place_replicated(node); }

  // The sum of two partial sums is a partial sum, so a parallel block needs one all-reduce. Where layers
  // gather, partial values are added across ranks as integers, which is right only while their rows are
  // disjoint.
  void place(const Node& node, const op::Add& add) {
    const Placed a = placed_[node.inputs[0]];
    const Placed b = placed_[node.inputs[1]];
    if (gathers_ || a.kind != Placed::Kind::partial || b.kind != Placed::Kind::partial)
      return place_replicated(node);
    emit(node, add, {a.local, b.local}, Placed::Kind::partial);
  }

  void place(const Node& node, const op::Norm& norm) {
    std::vector<ValueId> inputs = {trimmed(node.inputs[0], whole_.value(node.inputs[0]).type.columns)};
    for (const ValueId vector : std::span(node.inputs).subspan(1)) inputs.push_back(replicated(vector));
    emit(node, norm, std::move(inputs));
  }

  void place(const Node& node, const op::Reshard& reshard) {
    if (reshard.axis.kind == Axis::Kind::features) throw Error("node {}: it shards only by heads", node.name);
    const Range own = shard_of(reshard.axis, whole_.value(node.inputs[0]).type.columns, parallel_).range;
    emit(node, op::Columns{own}, {replicated(node.inputs[0])}, Placed::Kind::sharded, reshard.axis);
  }

  // Only groups that are heads are sure to lie whole on a rank.
  void place(const Node& node, const op::GroupedNorm&) {
    if (placed_[node.inputs[0]].axis.head_size != whole_.value(node.inputs[1]).type.columns)
      return place_replicated(node);
    place_columnwise(node, 1);
  }

  void place(const Node& node, op::Embedding embedding) {
    const Value& table = whole_.value(node.inputs[1]);
    if (!table.row_axis) return place_replicated(node);
    embedding.first_id = row_shard(table).origin;
    emit(node, embedding, {replicated(node.inputs[0]), weight_rows(node.inputs[1])}, Placed::Kind::partial);
  }

  void place(const Node& node, const op::Linear& linear) {
    const ValueId x = node.inputs[0];
    const Value& weight = whole_.value(node.inputs[1]);
    const Value* bias = node.inputs.size() > 2 ? &whole_.value(node.inputs[2]) : nullptr;
    if (weight.row_axis) {
      std::vector<ValueId> inputs = {replicated(x), weight_rows(node.inputs[1])};
      if (bias != nullptr)
        inputs.push_back(graph_.add_weight(bias->name, take_columns(bias->weight, row_shard(weight))));
      return emit(node, linear, std::move(inputs), Placed::Kind::sharded, *weight.row_axis);
    }
    if (!is_sharded(x)) return place_replicated(node);
    if (gathers_) return place_gathering(node, linear, weight, bias);

    const Shard shard = shard_of(placed_[x].axis, weight.weight.columns, parallel_);
    std::vector<ValueId> inputs = {placed_[x].local,
                                   graph_.add_weight(weight.name, take_columns(weight.weight, shard))};
    if (bias != nullptr) {
      // The sum over ranks must hold the bias once, so all ranks but the first add zeros.
      WeightSpec spec = bias->weight;
      if (parallel_.rank != 0) spec.pieces.clear();
      inputs.push_back(graph_.add_weight(bias->name, std::move(spec)));
    }
    emit(node, linear, std::move(inputs), Placed::Kind::partial);
  }

  void place_gathering(const Node& node, const op::Linear& linear, const Value& weight, const Value* bias) {
    // The shards' padding depends on their number, and a kernel's order may depend on the width.
    const int64_t columns = weight.weight.columns;
    const bool padded = placed_[node.inputs[0]].axis.kind == Axis::Kind::features;
    const Shard width{0, {0, columns}, padded ? round_up(columns, feature_alignment) : columns};
    const Shard outputs = shard_of(Axis{}, weight.weight.rows, parallel_);
    std::vector<ValueId> inputs = {
        trimmed(node.inputs[0], width.width),
        graph_.add_weight(weight.name, take_columns(take_rows(weight.weight, outputs), width))};
    if (bias != nullptr) inputs.push_back(graph_.add_weight(bias->name, take_columns(bias->weight, outputs)));
    emit(node, linear, std::move(inputs), Placed::Kind::sharded);
    const ValueId whole = trimmed(node.outputs[0], weight.weight.rows);
    placed_[node.outputs[0]].local = whole;
  }

  // Experts are dealt whole. Where layers gather, every rank has some outputs of all of them instead.
  Range held_experts(int64_t count) const {
    return gathers_ ? Range{0, count} : even_part(count, parallel_.size, parallel_.rank);
  }

  void place(const Node& node, const op::GroupRoutes& group) {
    emit(node, op::GroupRoutes{held_experts(group.held.size())}, {replicated(node.inputs[0])});
  }

  // Without gathering, only a rank's own routes have rows, and only its next op for experts reads them.
  void place(const Node& node, op::ExpertLinear linear) {
    const int64_t columns = whole_.value(node.inputs[0]).type.columns;
    const bool padded =
        std::holds_alternative<op::ExpertLinear>(whole_.node(whole_.value(node.inputs[0]).producer).op);
    const Shard width{0, {0, columns}, padded ? round_up(columns, feature_alignment) : columns};
    const Shard outputs = gathers_
                              ? shard_of(Axis{}, linear.outputs, parallel_)
                              : Shard{0, {0, linear.outputs}, round_up(linear.outputs, feature_alignment)};
    std::vector<ValueId> inputs = {trimmed(node.inputs[0], width.width), replicated(node.inputs[1]),
                                   replicated(node.inputs[2])};
    for (const ValueId id : std::span(node.inputs).subspan(3)) {
      const Value& weight = whole_.value(id);
      const WeightSpec rows =
          take_expert_rows(weight.weight, linear.outputs, held_experts(linear.experts), outputs);
      inputs.push_back(graph_.add_weight(weight.name, take_columns(rows, width)));
    }
    linear.outputs = outputs.width;
    emit(node, linear, std::move(inputs), gathers_ ? Placed::Kind::sharded : Placed::Kind::replicated);
  }

  void place(const Node& node, const op::SumExperts& sum) {
    emit(node, op::SumExperts{held_experts(sum.held.size())},
         {placed_[node.inputs[0]].local, replicated(node.inputs[1]), replicated(node.inputs[2])},
         gathers_ ? Placed::Kind::sharded : Placed::Kind::partial);
    const ValueId whole = trimmed(node.outputs[0], whole_.value(node.outputs[0]).type.columns);
    placed_[node.outputs[0]].local = whole;
  }

  // Where layers gather, so does sampling, since a softmax over shards would be a sum across ranks.
  void place(const Node& node, const op::ProcessLogits& process_logits) {
    const Placed logits = placed_[node.inputs[0]];
    if (gathers_ || !is_sharded(node.inputs[0])) return place_replicated(node);
    emit(node, op::ProcessLogits{shard_of(logits.axis, process_logits.tokens.size(), parallel_).range},
         {logits.local}, Placed::Kind::sharded, logits.axis);
  }

  // The nodes are in the order of the exchanges, so that a step can end after any of them.
  void place(const Node& node, const op::Sample& sample) {
    const Placed logits = placed_[node.inputs[0]];
    if (parallel_.size == 1 || !is_sharded(node.inputs[0])) return place_replicated(node);
    const Range tokens = shard_of(logits.axis, sample.vocabulary, parallel_).range;
    const ValueId positions = replicated(node.inputs[1]);
    const ValueId slots = replicated(node.inputs[2]);

    const ValueId proposal =
        graph_.apply(node.name + ".propose", op::ProposeTokens{tokens}, {logits.local, positions});
    const std::vector<ValueId> chosen =
        graph_.add_node(node.name + ".choose", op::ChooseTokens{tokens},
                        {logits.local, positions, slots, gather(node.name + ".proposals", proposal)});
    const ValueId results = graph_.apply(node.name + ".nucleus", op::ChooseInNucleus{},
                                         {gather(node.name + ".tallies", chosen[1]), slots, chosen[0]});
    emit(node, sample, {replicated(node.inputs[0]), positions, slots, results});
  }

  void place(const Node& node, const op::AppendKv& append) {
    std::vector<ValueId> inputs = {sharded(node, node.inputs[0], Axis::Kind::kv_heads),
                                   sharded(node, node.inputs[1], Axis::Kind::kv_heads),
                                   replicated(node.inputs[2])};
    for (const ValueId id : {node.inputs[3], node.inputs[4]}) {
      MatrixType type = whole_.value(id).type;
      type.columns = graph_.value(inputs[0]).type.columns * append.page_size;
      if (placed_[id].local == no_id) placed_[id].local = graph_.add_state(whole_.value(id).name, type);
      inputs.push_back(placed_[id].local);
    }
    emit(node, append, std::move(inputs), Placed::Kind::sharded, placed_[node.inputs[0]].axis);
  }

  void place(const Node& node, op::Attention attention) {
    attention.shape = shard_of(attention.shape, parallel_);
    std::vector<ValueId> inputs = {sharded(node, node.inputs[0], Axis::Kind::query_heads),
                                   sharded(node, node.inputs[1], Axis::Kind::kv_heads),
                                   sharded(node, node.inputs[2], Axis::Kind::kv_heads),
                                   replicated(node.inputs[3]), replicated(node.inputs[4])};
    const Axis axis = placed_[node.inputs[0]].axis;
    if (gathers_)
      attention.spare_heads = static_cast<int32_t>(most_heads(axis)) - attention.shape.query_heads;
    if (node.inputs.size() > 5) {
      const Value& slopes = whole_.value(node.inputs[5]);
      const int64_t first_head =
          shard_of(axis, whole_.value(node.inputs[0]).type.columns, parallel_).origin / axis.head_size;
      const auto first = slopes.constant.begin() + first_head;
      inputs.push_back(graph_.add_constant(slopes.name, {first, first + attention.shape.query_heads}));
    }
    emit(node, attention, std::move(inputs), Placed::Kind::sharded, axis);
  }

  const Graph& whole_;
  const TensorParallel& parallel_;
  bool gathers_;
  Graph graph_;
  std::vector<Placed> placed_;
  std::map<ValueId, ValueId> row_slices_;
};

}  // namespace

Graph partition(const Graph& whole, const TensorParallel& parallel, Joining joining) {
  return Partitioner(whole, parallel, joining).run();
}

}  // namespace infer_dist
