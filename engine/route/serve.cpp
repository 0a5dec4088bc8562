#include "engine/route/serve.h"

#include <future>

#include "dist/thread_group.h"
#include "engine/execute/engine.h"
#include "engine/route/router.h"

namespace infer_dist {
namespace {

void apply_message(Engine& engine, RouterMessage message, ReplicaReport& report) {
  const int64_t room_before = engine.scheduler().room().tokens;
  int64_t tokens = 0;
  for (auto& [id, request] : message.additions) {
    tokens += std::ssize(request.prompt);
    engine.submit(id, std::move(request));
  }
  const int64_t counted = room_before - engine.scheduler().room().tokens;
  if (tokens > 0) report.uncached_share = static_cast<double>(counted) / static_cast<double>(tokens);
  for (const SequenceId id : message.cancellations) engine.cancel(id);
  ++report.messages_taken;
  report.stopped = message.stop;
}

// The main loop of a replica's first rank: it applies the router's messages, runs a step and reports, until
// it is told to stop. `await_message` blocks, and is used when there is no work.
void run_replica(Peer router, Engine& engine, const std::function<std::string()>& await_message) {
  for (ReplicaReport report; !report.stopped; report.messages_taken = 0) {
    if (engine.idle() && engine.scheduler().steps_in_flight() == 0)
      apply_message(engine, deserialize_router_message(await_message()), report);
    while (!report.stopped) {
      const std::optional<std::string> bytes = router.group->poll(router.rank);
      if (!bytes) break;
      apply_message(engine, deserialize_router_message(*bytes), report);
    }
    report.updates = report.stopped ? std::vector<SequenceUpdate>() : engine.poll();
    report.room = engine.scheduler().room();
    report.held_pages = engine.held_pages();
    router.group->post(serialize(report), router.rank);
    // MPI moves a long message only while its sender is inside an MPI call. Without this flush, a router that
    // has begun to receive the report would be stuck until the next step ends.
    router.group->flush();
  }
}

// Waits for a message from the router's thread on this rank. The watchdog sees only the main thread, so
// meanwhile that thread mirrors the router's activity. A stalled router is then noticed too.
std::string await_local_router(Peer router, const Activity& router_activity, Activity* shown) {
  while (true) {
    const uint64_t changes = router_activity.changes;
    const ActivityKind kind = router_activity.kind;
    const ActivityScope mirrored(shown, kind);
    while (router_activity.changes == changes && router_activity.kind == kind) {
      if (std::optional<std::string> bytes = router.group->poll(router.rank)) return std::move(*bytes);
      pause_between_polls();
    }
  }
}

// Rank 0 runs both the router, on a new thread, and the first replica. The two talk through a thread group. A
// side that fails leaves the group, which makes the other side fail too.
void run_router_and_replica(Engine& engine, HostGroup& leaders,
                            const std::function<void(Generator&)>& drive) {
  std::vector<std::unique_ptr<HostGroup>> pair = make_thread_group(2);
  std::vector<Peer> replicas = {{pair[0].get(), 1}};
  for (int rank = 1; rank < leaders.size(); ++rank) replicas.push_back({&leaders, rank});
  Activity router_activity;
  Router router(replicas, engine.limits(), engine.scheduler().room(), &router_activity);
  std::atomic<bool> router_failed = false;
  std::future<void> router_thread = std::async(std::launch::async, [&] {
    const std::unique_ptr<HostGroup> end = std::move(pair[0]);
    try {
      drive(router);
      router.shut_down();
    } catch (...) {
      router_failed = true;
      throw;
    }
  });
  try {
    const Peer own{pair[1].get(), 0};
    run_replica(own, engine, [&] { return await_local_router(own, router_activity, activity_of(leaders)); });
  } catch (...) {
    const bool own_fault = !router_failed;
    pair[1].reset();
    // The future's destructor waits for the router's thread, so finished results are still written.
    if (own_fault) throw;
  }
  {
    const ActivityScope waiting(activity_of(leaders), ActivityKind::peers);
    // Wake up often, because the watchdog takes a rank that sleeps through a wait for stalled.
    while (router_thread.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) continue;
  }
  router_thread.get();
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
    run_router_and_replica(engine, leaders, drive);
  } else {
    run_replica({&leaders, 0}, engine, [&] { return leaders.take(0); });
  }
  engine.shut_down();
  return {executor.steps(), executor.replayed_steps(), engine.scheduler().preemptions(),
          speculation != nullptr ? speculation->counts() : DraftCounts()};
}

}  // namespace infer_dist
