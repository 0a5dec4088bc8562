#include "engine/plan/same_program.h"

#include <algorithm>

#include "core/base/error.h"

namespace infer_dist::engine {
namespace {

void require_same_value(const Value& ours, const Value& theirs) {
  if (ours.type != theirs.type) {
    throw InputError("{} is {} there, and {} in the running model", theirs.name, describe(theirs.type),
                     describe(ours.type));
  }
  if (ours.storage != theirs.storage || !ours.constant.has_same_elements(theirs.constant) ||
      ours.weight.scheme != theirs.weight.scheme)
    throw InputError("its config gives another {} than the running model's", theirs.name);
}

void require_same_node(const Node& ours, const Node& theirs) {
  const auto computation = [](const Node& node) {
    return fmt::format("{}({})", node.op.name(), node.op.attributes());
  };
  if (computation(ours) != computation(theirs)) {
    throw InputError("{} is {} there, and {} in the running model", theirs.name, computation(theirs),
                     computation(ours));
  }
  if (ours.inputs != theirs.inputs) throw InputError("{} has other inputs there", theirs.name);
}

}  // namespace

void require_same_program(const RankPlan& running, const RankPlan& other) {
  const Graph& ours = running.graph();
  const Graph& theirs = other.graph();
  if (ours.value_count() != theirs.value_count() || running.order() != other.order())
    throw InputError("its layers differ from the running model's, in number or in kind");
  for (ValueId id = 0; id < ours.value_count(); ++id) require_same_value(ours.value(id), theirs.value(id));
  for (const NodeId id : running.order()) require_same_node(ours.node(id), theirs.node(id));
  if (running.limits().short_context != other.limits().short_context)
    throw InputError("its original_max_position_embeddings differs from the running model's");
}

}  // namespace infer_dist::engine
