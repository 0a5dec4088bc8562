#include "engine/graph/graph_plan.h"

#include <algorithm>
#include <map>

#include "core/ir/dump.h"
#include "core/passes/sort.h"
#include "core/passes/tensor/assign_strides.h"
#include "core/passes/tensor/fold_constants.h"

namespace infer_dist::engine {

GraphPlan::GraphPlan(Graph graph, const GraphSettings& settings, const Evaluator& evaluate,
                     ResidentConstants& constants, Backend& backend, const Groups& communicators)
    : graph_(std::move(graph)), backend_(backend), cut_weights_(optimize_graph(graph_, settings, evaluate)) {
  fold_constants(graph_, evaluate, [&](const Graph& source, ValueId id) {
    return constants_.emplace_back(constants.place(source, id))->memory.get();
  });
  assign_strides(graph_);
  const std::vector<NodeId> order = sort_nodes(graph_);
  MemoryPlan memory = plan_memory(graph_, order, {}, backend);
  activation_bytes_ = memory.bytes(Arena::activations) + memory.bytes(Arena::collectives);
  const Sizes no_symbols;
  program_.emplace(graph_, order, std::move(memory), backend).bind({&no_symbols, 1}, communicators);
}

std::string GraphPlan::dump() const { return infer_dist::dump(graph_, sort_nodes(graph_)); }

void GraphPlan::launch(const std::vector<void*>& inputs, bool captures) {
  const auto run = [this, inputs] { program_->run(main_section, {.inputs = inputs}); };
  if (!captures) return run();
  const auto found = std::ranges::find(recent_, inputs, &Capture::inputs);
  if (found == recent_.end()) {
    // The first run is eager in any case: libraries load their kernels, and NCCL makes its connections.
    constexpr size_t most_captures = 8;
    if (recent_.size() == most_captures) recent_.pop_back();
    recent_.push_front({inputs});
    return run();
  }
  recent_.splice(recent_.begin(), recent_, found);
  if (!found->replay) {
    found->replay = backend_.capture(run);
    ++captures_made_;
  }
  found->replay();
}

const void* GraphPlan::output(size_t at, const std::vector<void*>& inputs) const {
  return Launch{.inputs = inputs}.address(program_->operand(graph_.outputs().at(at).value));
}

std::vector<KernelTime> GraphPlan::profile(const std::vector<void*>& inputs, const Stamp& stamp) {
  std::vector<int64_t> times(graph_.node_count() + 1);
  const int64_t bytes = std::ssize(times) * int64_t{sizeof(int64_t)};
  const Buffer stamps = backend_.allocate(bytes);
  std::vector<NodeId> launched;
  const std::function<void()> replay = backend_.capture([&] {
    auto* next = reinterpret_cast<int64_t*>(stamps.get());
    launched.clear();
    stamp(next++);
    program_->run(main_section, {.inputs = inputs}, [&](std::span<const NodeId> nodes) {
      launched.push_back(nodes.front());
      stamp(next++);
    });
  });

  constexpr int runs = 5;
  std::map<std::string, KernelTime> by_label;
  const std::unique_ptr<Event> done = backend_.make_event();
  for (int run = 0; run <= runs; ++run) {
    replay();
    done->record();
    done->wait();
    if (run == 0) continue;  // a warm-up
    backend_.read(times.data(), stamps.get(), bytes);
    for (size_t at = 0; at < launched.size(); ++at) {
      const Node& node = graph_.node(launched[at]);
      KernelTime& time = by_label[node.op.label(graph_.types_of(node.inputs))];
      time.launches += run == 1 ? 1 : 0;
      time.microseconds += static_cast<double>(times[at + 1] - times[at]) / 1000 / runs;
    }
  }
  std::vector<KernelTime> table;
  table.reserve(by_label.size());
  for (const auto& [label, time] : by_label) table.push_back({label, time.launches, time.microseconds});
  std::ranges::sort(table, std::greater<>(), &KernelTime::microseconds);
  return table;
}

}  // namespace infer_dist::engine
