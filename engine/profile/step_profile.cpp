#include "engine/profile/step_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

namespace infer_dist {
namespace {

// Whole tables may be more than a step's upload has room for, so they are written apart.
void move_pages_to_tables(Step& step, const RankPlan& plan, const Program& program, Backend& backend) {
  for (const NodeId id : plan.order()) {
    const Node& node = plan.graph().node(id);
    const auto* map = std::get_if<op::MapPages>(&node.op);
    if (map == nullptr) continue;
    const Operand tables = program.operand(node.inputs[0]);
    for (const StepSequence& sequence : step.sequences) {
      std::vector<int32_t> pages(sequence.page_count);
      for (size_t entry = 0; entry < pages.size(); ++entry)
        pages[entry] =
            step.new_pages[(sequence.first_new_page + entry) * map->cache_groups + map->cache_group];
      backend.write(tables.as<int32_t>() + sequence.slot * tables.stride, pages.data(),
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
    line.name += fmt::format("{}{}", line.name.empty() ? "" : " + ", name_of(node.op));
    if (is_dense_product(node.op)) {
      const MatrixType& weight = graph.value(node.inputs[1]).type;
      line.name += fmt::format(" {}x{}", weight.rows.factor, weight.columns);
    }
    if (const auto* linear = expert_product(node.op)) {
      line.name += fmt::format(" {}x{}", expert_matrices(node) * linear->outputs,
                               graph.value(node.inputs[0]).type.columns);
    }
    const auto* attention = std::get_if<op::Attention>(&node.op);
    if (attention != nullptr && attention->shape.window > 0)
      line.name += fmt::format(" window {}", attention->shape.window);
    const Dim rows = graph.value(node.outputs[0]).type.rows;
    const bool gives_state = rows.extent == Extent::slots || rows.extent == Extent::pages;
    line.rows = row_count(gives_state ? Dim{Extent::tokens} : rows, BucketSet::exact(step));
  }
  return line;
}

// For each run, its stamps.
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
  Program& program = executor.program();
  move_pages_to_tables(step, plan, program, backend);
  const Executor::Rehearsal rehearsal = executor.rehearse(step);

  // Two stamps around the whole step, one before the stamped step, and one after each of its kernels.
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
    program.run(rehearsal.launch);
    stamp(next++);
    stamp(next++);
    program.run_observed(rehearsal.launch, [&](std::span<const NodeId> nodes) {
      kernels.emplace_back(nodes.begin(), nodes.end());
      stamp(next++);
    });
  };
  if (rehearsal.replayed) run_twice = backend.capture(run_twice);

  // The count must not depend on a rank's own clock. The first run only warms up.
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

  StepProfile profile{{}, median_seconds(stamped, 0), rehearsal.launch.bucket, rehearsal.replayed};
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

}  // namespace infer_dist
