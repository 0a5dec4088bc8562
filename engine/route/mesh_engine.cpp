#include "engine/route/mesh_engine.h"

#include <utility>

#include "dist/agreement.h"
#include "dist/progress_monitor.h"
#include "dist/thread_group.h"

namespace infer_dist::engine {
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

// Waits for a message from the router on this rank. The watchdog reads only one Activity, `shown`, so
// meanwhile the router's is mirrored there. A stalled router is then noticed too.
std::string await_local_router(Peer router, const dist::Activity& router_activity, dist::Activity* shown) {
  while (true) {
    const uint64_t changes = router_activity.changes;
    const dist::ActivityKind kind = router_activity.kind;
    const dist::ActivityScope mirrored(shown, kind);
    while (router_activity.changes == changes && router_activity.kind == kind) {
      if (std::optional<std::string> bytes = router.group->poll(router.rank)) return std::move(*bytes);
      pause_between_polls();
    }
  }
}

}  // namespace

MeshEngine::MeshEngine(Executor& executor, dist::Mesh& mesh, ConstraintCompiler* compiler,
                       Speculation* speculation, std::function<void()> select_device)
    : executor_(executor), mesh_(mesh), speculation_(speculation), select_device_(std::move(select_device)) {
  if (mesh.replica->rank() != 0) return;
  engine_.emplace(executor, *mesh.replica, compiler, speculation);
  if (mesh.peers->size() > 1 && mesh.peers->rank() == 0) start_router();
}

void MeshEngine::start_router() {
  dist::HostGroup& leaders = *mesh_.peers;
  local_link_ = dist::make_thread_group(2);
  std::vector<Peer> replicas = {{local_link_[0].get(), 1}};
  for (int rank = 1; rank < leaders.size(); ++rank) replicas.push_back({&leaders, rank});
  router_.emplace(replicas, engine_->limits(), engine_->scheduler().room(), &router_activity_);
  local_replica_ =
      std::jthread([this](const std::stop_token& router_done) { run_local_replica(router_done); });
}

// If `shut_down` was not called, the local replica's thread is still running. Destroying the router's end of
// the link makes that thread's next read fail, so that it ends and can be joined.
MeshEngine::~MeshEngine() {
  if (router_) local_link_[0].reset();
}

void MeshEngine::run_local_replica(const std::stop_token& router_done) {
  const Peer router{local_link_[1].get(), 0};
  dist::Activity* const shown = dist::activity_of(*mesh_.peers);
  try {
    if (select_device_) select_device_();
    // The watchdog watches this thread while the replica has work, and otherwise the router's thread.
    std::optional<dist::WatchedThreadScope> watched;
    run_replica(router, *engine_, [&] {
      const bool has_worked = watched.has_value();
      watched.reset();
      // Do not mirror the router's activity before the first message: the main thread may still be calling
      // collectives, which write to `shown` too.
      std::string message =
          has_worked ? await_local_router(router, router_activity_, shown) : router.group->take(router.rank);
      watched.emplace(shown);
      return message;
    });
    watched.reset();
    // The router may still wait for other replicas to stop, so show this rank as waiting for peers. Otherwise
    // the watchdog could report it as the stalled one.
    const dist::ActivityScope waiting(shown, dist::ActivityKind::peers);
    while (!router_done.stop_requested()) pause_between_polls();
  } catch (const std::exception& error) {
    router.group->post(serialize(ReplicaReport{.failure = dist::cause_of(error)}), router.rank);
  }
}

Generator& MeshEngine::generator() {
  if (router_) return *router_;
  return engine_.value();
}

void MeshEngine::shut_down() {
  if (router_) {
    router_->shut_down();
    local_replica_.request_stop();
    local_replica_.join();
    mesh_.peers->flush();
  }
  engine_.value().shut_down();
}

void MeshEngine::follow() {
  if (!engine_) return follow_engine(executor_, *mesh_.replica);
  run_replica({mesh_.peers.get(), 0}, *engine_, [this] { return mesh_.peers->take(0); });
  engine_->shut_down();
}

void MeshEngine::resume() {
  if (select_device_) select_device_();
  if (router_) start_router();
}

EngineCounts MeshEngine::counts() const {
  if (!engine_) return {};
  return {executor_.steps(), executor_.replayed_steps(), engine_->scheduler().preemptions(),
          speculation_ != nullptr ? speculation_->counts() : DraftCounts()};
}

}  // namespace infer_dist::engine
