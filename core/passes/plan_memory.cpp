#include "core/passes/plan_memory.h"

#include <algorithm>

#include "core/program/memory.h"

namespace infer_dist {
namespace {

struct Lifetime {
  Allocation* allocation = nullptr;
  Range positions;  // the live range, as positions in the sorted order of nodes
};

Arena arena_of(const Value& value) {
  if (value.storage == Storage::activation) return Arena::activations;
  return value.storage == Storage::state ? Arena::state : Arena::weights;
}

// Places the largest allocation first, each at the lowest offset that is free for its whole life. Returns the
// bytes used.
int64_t pack(std::vector<Lifetime> lifetimes) {
  std::ranges::stable_sort(lifetimes, std::greater<>(),
                           [](const Lifetime& life) { return life.allocation->bytes; });
  int64_t total = 0;
  std::vector<Range> taken;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    taken.clear();
    for (const Lifetime& other : std::span(lifetimes).first(i)) {
      if (intersect(other.positions, lifetimes[i].positions).empty()) continue;
      taken.push_back({other.allocation->offset, other.allocation->offset + other.allocation->bytes});
    }
    std::ranges::sort(taken, {}, &Range::begin);
    Allocation& allocation = *lifetimes[i].allocation;
    for (const Range& range : taken) {
      if (allocation.offset + allocation.bytes <= range.begin) break;
      allocation.offset = std::max(allocation.offset, range.end);
    }
    total = std::max(total, allocation.offset + allocation.bytes);
  }
  return total;
}

// Sizes the allocation of each value that `order` uses, and finds its live range.
std::vector<Lifetime> find_lifetimes(const Graph& graph, std::span<const NodeId> order, MemoryPlan& plan) {
  std::vector<Lifetime> values(graph.value_count());
  auto group = plan.fusion_groups.begin();
  for (int64_t position = 0; position < std::ssize(order); ++position) {
    if (group != plan.fusion_groups.end() && group->end == position) ++group;
    const bool is_grouped = group != plan.fusion_groups.end() && group->begin <= position;
    const Node& node = graph.node(order[position]);
    const auto touch = [&](ValueId id) {
      const ValueId owner = graph.owner(id);
      const Value& value = graph.value(owner);
      if (value.storage == Storage::none || value.storage == Storage::input ||
          value.storage == Storage::resident)
        return;
      Lifetime& life = values[owner];
      if (life.allocation == nullptr) {
        plan.values[owner] = {arena_of(value), 0, round_up(value.type.bytes(plan.bounds), Memory::alignment)};
        life = {&plan.values[owner], {position, position}};
      }
      life.positions.end = is_grouped ? group->end : position + 1;
      if (value.storage != Storage::activation) {
        life.positions = {0, std::ssize(order)};
      } else if (node.op.is_collective()) {
        life.allocation->arena = Arena::collectives;
      }
    };
    std::ranges::for_each(node.inputs, touch);
    std::ranges::for_each(node.outputs, touch);
  }
  for (const GraphOutput& output : graph.outputs())
    values[graph.owner(output.value)].positions.end = std::ssize(order);
  std::erase_if(values, [](const Lifetime& life) { return life.allocation == nullptr; });
  return values;
}

}  // namespace

MemoryPlan plan_memory(const Graph& graph, std::span<const NodeId> order, const Sizes& bounds,
                       const Target& target) {
  MemoryPlan plan{bounds, target.fusion_groups(graph, order), std::vector<Allocation>(graph.value_count()),
                  std::vector<Allocation>(graph.node_count())};
  std::array<std::vector<Lifetime>, arena_count> arenas;
  for (int64_t position = 0; position < std::ssize(order); ++position) {
    const Node& node = graph.node(order[position]);
    Allocation& workspace = plan.workspaces[order[position]];
    workspace.bytes =
        round_up(target.workspace_bytes(node.op, graph.types_of(node.inputs)), Memory::alignment);
    if (workspace.bytes > 0)
      arenas[static_cast<size_t>(Arena::activations)].push_back({&workspace, {position, position + 1}});
  }
  for (const Lifetime& life : find_lifetimes(graph, order, plan)) {
    const auto arena = static_cast<size_t>(life.allocation->arena);
    if (life.allocation->arena == Arena::weights) {
      // Weights are many and never share memory, so they are simply laid end to end.
      life.allocation->offset = plan.arena_bytes.at(arena);
      plan.arena_bytes.at(arena) += life.allocation->bytes;
    } else {
      arenas.at(arena).push_back(life);
    }
  }
  for (size_t arena = 0; arena < arena_count; ++arena)
    plan.arena_bytes.at(arena) += pack(std::move(arenas.at(arena)));
  return plan;
}

}  // namespace infer_dist
