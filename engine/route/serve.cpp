#include "engine/route/serve.h"

#include <future>

#include "dist/thread_group.h"
#include "engine/execute/engine.h"
#include "engine/route/dealer.h"

namespace infer_dist {
namespace {

void obey(Engine& engine, Order order, Report& report) {
  const int64_t room_before = engine.scheduler().room().tokens;
  int64_t tokens = 0;
  for (auto& [id, request] : order.additions) {
    tokens += std::ssize(request.prompt);
    engine.add(id, std::move(request));
  }
  const int64_t counted = room_before - engine.scheduler().room().tokens;
  if (tokens > 0) report.uncached_share = static_cast<double>(counted) / static_cast<double>(tokens);
  for (const SequenceId id : order.cancellations) engine.cancel(id);
  ++report.orders_taken;
  report.stopped = order.stop;
}

// A replica's first rank: takes the orders that have come, runs a step, and reports, until it is stopped.
void work_for(Correspondent dealer, Engine& engine, const std::function<std::string()>& await_order) {
  for (Report report; !report.stopped; report.orders_taken = 0) {
    if (engine.idle() && engine.scheduler().steps_in_flight() == 0)
      obey(engine, deserialize_order(await_order()), report);
    while (!report.stopped) {
      const std::optional<std::string> bytes = dealer.group->poll(dealer.rank);
      if (!bytes) break;
      obey(engine, deserialize_order(*bytes), report);
    }
    report.updates = report.stopped ? std::vector<SequenceUpdate>() : engine.step();
    report.room = engine.scheduler().room();
    report.held_pages = engine.held_pages();
    dealer.group->post(serialize(report), dealer.rank);
    // Or the dealer, once it has begun to read a long report, would have to wait for the next step's end.
    dealer.group->flush();
  }
}

// The watchdog sees only the main thread, so while that has no work it shows what the dealer's is doing.
std::string await_own_dealer(Correspondent dealer, const Activity& dealing, Activity* shown) {
  while (true) {
    const uint64_t changes = dealing.changes;
    const Task task = dealing.task;
    const Doing alike(shown, task);
    while (dealing.changes == changes && dealing.task == task) {
      if (std::optional<std::string> bytes = dealer.group->poll(dealer.rank)) return std::move(*bytes);
      pause_between_polls();
    }
  }
}

// The dealer reaches its own rank's replica as a thread. Each side leaves that pair when it fails, which
// makes the other fail too.
void deal_and_work(Engine& engine, HostGroup& leaders, const std::function<void(Generator&)>& drive) {
  std::vector<std::unique_ptr<HostGroup>> pair = make_thread_group(2);
  std::vector<Correspondent> replicas = {{pair[0].get(), 1}};
  for (int rank = 1; rank < leaders.size(); ++rank) replicas.push_back({&leaders, rank});
  Activity dealing;
  Dealer dealer(replicas, engine.limits(), engine.scheduler().room(), &dealing);
  std::atomic<bool> dealer_ended = false;
  std::future<void> dealt = std::async(std::launch::async, [&] {
    const std::unique_ptr<HostGroup> end = std::move(pair[0]);
    try {
      drive(dealer);
      dealer.shut_down();
    } catch (...) {
      dealer_ended = true;
      throw;
    }
  });
  try {
    const Correspondent own{pair[1].get(), 0};
    work_for(own, engine, [&] { return await_own_dealer(own, dealing, activity_of(leaders)); });
  } catch (...) {
    const bool own_fault = !dealer_ended;
    pair[1].reset();
    if (own_fault) throw;  // once the dealer's thread has ended, and so has kept what was finished
  }
  {
    const Doing waiting(activity_of(leaders), Task::peers);
    // In short turns: a rank that sleeps while it waits counts as stalled.
    while (dealt.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) continue;
  }
  dealt.get();
  leaders.flush();
}

}  // namespace

ServedCounts serve(Executor& executor, Mesh& mesh, const std::function<void(Generator&)>& drive,
                   ConstraintCompiler* compiler, Speculation* speculation) {
  if (mesh.replica->rank() != 0) {
    follow_engine(executor, *mesh.replica);
    return {};
  }
  Engine engine(executor, *mesh.replica, compiler, speculation);
  HostGroup& leaders = *mesh.peers;
  if (leaders.size() == 1) {
    drive(engine);
  } else if (leaders.rank() == 0) {
    deal_and_work(engine, leaders, drive);
  } else {
    work_for({&leaders, 0}, engine, [&] { return leaders.take(0); });
  }
  engine.shut_down();
  return {executor.steps(), executor.replayed_steps(), engine.scheduler().preemptions(),
          speculation != nullptr ? speculation->counts() : DraftCounts()};
}

}  // namespace infer_dist
