#include "core/passes/plan_memory.h"

#include <algorithm>

#include "core/passes/chain.h"
#include "core/program/backend.h"

namespace infer_dist {
namespace {

struct Lifetime {
  Allocation* allocation = nullptr;
  Range steps;  // positions in the order
};

int64_t capacity_bytes(const MatrixType& type, const Capacity& capacity) {
  const int64_t rows = type.rows.extent == Extent::slots   ? capacity.slots * type.rows.factor
                       : type.rows.extent == Extent::pages ? capacity.pages * type.rows.factor
                                                           : row_count(type.rows, capacity.step);
  return round_up(rows * type.columns * size_of(type.dtype), Memory::alignment);
}

Arena home_of(const Value& value) {
  if (value.storage == Storage::activation) return Arena::activations;
  if (value.storage != Storage::state) return Arena::weights;
  return value.type.rows.extent == Extent::pages ? Arena::cache : Arena::state;
}

// The largest first, each at the lowest offset that is free for its whole life. Returns the bytes used.
int64_t pack(std::vector<Lifetime> lifetimes) {
  std::ranges::stable_sort(lifetimes, std::greater<>(),
                           [](const Lifetime& life) { return life.allocation->bytes; });
  int64_t total = 0;
  std::vector<Range> taken;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    taken.clear();
    for (const Lifetime& other : std::span(lifetimes).first(i)) {
      if (intersect(other.steps, lifetimes[i].steps).empty()) continue;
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

}  // namespace

MemoryPlan plan_memory(const Graph& graph, std::span<const NodeId> order, const Capacity& capacity,
                       const WorkspaceBytes& workspace_bytes) {
  MemoryPlan plan{std::vector<Allocation>(graph.value_count()), std::vector<Allocation>(graph.node_count())};
  std::vector<Lifetime> values(graph.value_count());
  std::array<std::vector<Lifetime>, arena_count> arenas;
  plan.chains = find_chains(graph, order);

  auto chain = plan.chains.begin();
  for (int64_t step = 0; step < std::ssize(order); ++step) {
    if (chain != plan.chains.end() && chain->end == step) ++chain;
    const int64_t end = chain != plan.chains.end() && chain->begin <= step ? chain->end : step + 1;
    const Node& node = graph.node(order[step]);
    const auto touch = [&](ValueId id) {
      const ValueId owner = graph.owner(id);
      Lifetime& life = values[owner];
      if (life.allocation == nullptr) {
        const Value& value = graph.value(owner);
        plan.values[owner] = {home_of(value), 0, capacity_bytes(value.type, capacity)};
        life = {&plan.values[owner], {step, step}};
      }
      life.steps.end = end;
      if (is_collective(node.op)) life.allocation->arena = Arena::collectives;
    };
    std::ranges::for_each(node.inputs, touch);
    std::ranges::for_each(node.outputs, touch);

    Allocation& workspace = plan.workspaces[order[step]];
    workspace.bytes = round_up(workspace_bytes(node.op, graph.types_of(node.inputs)), Memory::alignment);
    if (workspace.bytes > 0)
      arenas[static_cast<size_t>(Arena::activations)].push_back({&workspace, {step, step + 1}});
  }
  values[graph.owner(graph.result())].steps.end = std::ssize(order);

  for (const Lifetime& life : values) {
    if (life.allocation == nullptr) continue;
    const auto arena = static_cast<size_t>(life.allocation->arena);
    if (life.allocation->arena == Arena::activations || life.allocation->arena == Arena::collectives) {
      arenas.at(arena).push_back(life);
    } else {
      life.allocation->offset = plan.arena_bytes.at(arena);
      plan.arena_bytes.at(arena) += life.allocation->bytes;
    }
  }
  for (size_t arena = 0; arena < arena_count; ++arena)
    plan.arena_bytes.at(arena) += pack(std::move(arenas.at(arena)));
  return plan;
}

}  // namespace infer_dist
