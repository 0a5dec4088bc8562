#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "dist/mesh.h"
#include "engine/execute/engine.h"
#include "engine/route/router.h"
#include "engine/speculate/speculation.h"

namespace infer_dist::engine {

// What the engine has done, from its start until it shut down.
struct EngineCounts {
  int64_t steps = 0;
  int64_t replayed_steps = 0;
  int64_t preemptions = 0;
  DraftCounts drafts;
};

// One rank's part in running the engine on a whole mesh. All ranks make one. Rank 0 uses `generator` and then
// calls `shut_down`, while every other rank is inside `follow`.
//
// With several replicas, rank 0's generator is a Router, and its own replica runs on a separate thread, so
// that its steps never keep the other replicas waiting for work.
class MeshEngine {
 public:
  // Each replica's first rank needs its own `compiler` for grammars, and its own `speculation` for
  // speculative decoding. If a separate thread is started, it first calls `select_device`, because CUDA's
  // current device is a per-thread setting.
  MeshEngine(Executor& executor, dist::Mesh& mesh, ConstraintCompiler* compiler = nullptr,
             Speculation* speculation = nullptr, std::function<void()> select_device = {});
  MeshEngine(const MeshEngine&) = delete;
  MeshEngine& operator=(const MeshEngine&) = delete;
  ~MeshEngine();

  Generator& generator();
  // Drops the unfinished sequences, and makes `follow` return on the other ranks.
  void shut_down();
  void follow();
  // Undoes `shut_down` or `follow`, on all ranks, if no sequence was unfinished then. The prefix cache is
  // kept.
  void resume();

  // Once the engine has shut down: this replica's counts on its first rank, and zeros on its other ranks.
  EngineCounts counts() const;

 private:
  void start_router();
  void run_local_replica(const std::stop_token& router_done);

  Executor& executor_;
  dist::Mesh& mesh_;
  Speculation* speculation_;
  std::function<void()> select_device_;
  std::optional<Engine> engine_;  // on each replica's first rank

  // These are used only on rank 0, and only with several replicas.
  std::vector<std::unique_ptr<dist::HostGroup>> local_link_;  // the router's end, then the local replica's
  dist::Activity router_activity_;
  std::optional<Router> router_;
  std::jthread local_replica_;  // declared last, so that it is joined first
};

}  // namespace infer_dist::engine
