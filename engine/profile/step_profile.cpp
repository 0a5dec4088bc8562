#include "engine/profile/step_profile.h"
#include "core/ops/step.h"
#include "core/ops/step_inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace infer_dist::engine {
namespace {

// A typical step carries its sequences' whole page tables, which may not fit a step's upload. So they are
// written straight to the device.
void move_pages_to_tables(Step& step, const RankPlan& plan, const Program& program, Backend& backend) {
  for (const NodeId id : plan.order()) {
    const auto map = plan.graph().node(id).match<op::MapPages>();
    if (!map) continue;
    const MatrixView tables = Launch{}.matrix(program.operand(map->in.page_table));
    for (const StepSequence& sequence : step.sequences) {
      std::vector<int32_t> pages(sequence.page_count);
      for (size_t entry = 0; entry < pages.size(); ++entry)
        pages[entry] =
            step.new_pages[(sequence.first_new_page + entry) * map->op.cache_groups + map->op.cache_group];
      backend.write(tables.row<int32_t>(sequence.slot), pages.data(),
                    std::ssize(pages) * size_of(DType::int32));
    }
  }
  for (StepSequence& sequence : step.sequences) sequence.page_count = sequence.first_new_page = 0;
  step.new_pages.clear();
}

ProfileLine describe_kernel(const Graph& graph, std::span<const NodeId> nodes, const Step& step) {
  ProfileLine line{.cost = cost_of(graph, nodes, step)};
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    line.name +=
        fmt::format("{}{}", line.name.empty() ? "" : " + ", node.op.label(graph.types_of(node.inputs)));
    // A node that updates state, such as the KV append, works on a row for each token.
    const bool gives_state = graph.value(graph.owner(node.outputs[0])).storage == Storage::state;
    line.rows = sizes_of(BucketSet::exact(step))
                    .of(gives_state ? symbol::tokens : graph.type(node.outputs[0]).rows());
  }
  return line;
}

// The timestamps of each run.
using StampedRuns = std::vector<std::vector<int64_t>>;

double median_seconds(const StampedRuns& runs, size_t first_stamp) {
  std::vector<int64_t> times;
  for (const std::vector<int64_t>& stamps : runs)
    times.push_back(stamps[first_stamp + 1] - stamps[first_stamp]);
  std::ranges::sort(times);
  return 1e-9 * static_cast<double>(times[times.size() / 2]);
}

}  // namespace

void stamp_on_host(int64_t* nanoseconds) {
  *nanoseconds = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

StepProfile profile_step(const RankPlan& plan, Backend& backend, Executor& executor, Step step,
                         const Stamp& stamp) {
  move_pages_to_tables(step, plan, executor.program(), backend);
  const BucketSet::Choice choice = executor.upload_only(step);
  const bool replayed = choice.replay >= 0;

  // Each run launches the step twice. The first launch is timed as a whole, by two timestamps. The second
  // launch has a timestamp at its start, and another after each kernel.
  constexpr size_t first_kernel_stamp = 2;
  std::vector<int64_t> stamps(first_kernel_stamp + 1 + plan.order().size());
  const int64_t stamp_bytes = std::ssize(stamps) * int64_t{sizeof(int64_t)};
  const Buffer memory = backend.allocate(stamp_bytes);
  auto* const device_stamps = reinterpret_cast<int64_t*>(memory.get());
  std::vector<std::vector<NodeId>> kernels;
  std::function<void()> run_twice = [&] {
    kernels.clear();
    int64_t* next = device_stamps;
    stamp(next++);
    executor.run_step(choice.bucket);
    stamp(next++);
    stamp(next++);
    executor.run_step(choice.bucket, [&](std::span<const NodeId> nodes) {
      kernels.emplace_back(nodes.begin(), nodes.end());
      stamp(next++);
    });
  };
  if (replayed) run_twice = backend.capture(run_twice);

  // The step contains collectives, so all ranks must run it equally often, and the count cannot depend on a
  // clock. An extra first run warms up.
  const int runs = step.token_ids.size() > 1024 ? 3 : 9;
  const std::unique_ptr<Event> done = backend.make_event();
  StampedRuns stamped;
  for (int run = 0; run <= runs; ++run) {
    run_twice();
    done->record();
    done->wait();
    backend.read(stamps.data(), device_stamps, stamp_bytes);
    if (run > 0) stamped.push_back(stamps);
  }

  StepProfile profile{{}, median_seconds(stamped, 0), choice.bucket, replayed};
  for (size_t index = 0; index < kernels.size(); ++index) {
    const ProfileLine kernel = describe_kernel(plan.graph(), kernels[index], step);
    auto line = std::ranges::find_if(profile.lines, [&](const ProfileLine& known) {
      return known.name == kernel.name && known.rows == kernel.rows;
    });
    if (line == profile.lines.end()) line = profile.lines.insert(line, {kernel.name, kernel.rows});
    ++line->launches;
    line->cost += kernel.cost;
    line->seconds += median_seconds(stamped, first_kernel_stamp + index);
  }
  return profile;
}

}  // namespace infer_dist::engine
