#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "dist/activity.h"
#include "dist/world.h"
#include "runtime/config/config.h"
#include "runtime/model_text.h"
#include "runtime/rank.h"
#include "runtime/replica_compiler.h"

namespace infer_dist::runtime {

// A model that runs on the ranks of a job. Every rank makes one from the same config, and loads it. The first
// rank then drives it, and the others follow until it shuts down:
//
//   Runtime runtime(config);
//   runtime.load();
//   if (runtime.is_first()) {
//     runtime.submit(id, request);
//     while (!runtime.idle()) use(runtime.poll());
//     runtime.shut_down();
//   } else {
//     runtime.follow();
//   }
//
// Use it from the thread that made it. A wrong config, or a model that cannot be loaded, is a SharedFailure
// on all ranks. Any other failure is thrown only on the rank where it happens, so that the client can save
// its work. The Runtime is then broken, and if there are other ranks, destroying it ends the whole job.
class Runtime final : public engine::Generator {
 public:
  // Joins the other ranks, takes a device and opens the model; see World for `communicator`. This is quick
  // and reads no weight, so a client can check its own input before it pays for `load`. The GPU's context is
  // made in the background meanwhile.
  explicit Runtime(RuntimeConfig config, std::optional<dist::MpiHandle> communicator = std::nullopt);
  // The same for ranks that have joined already, in `run_ranks`. `world` must outlive the Runtime.
  Runtime(RuntimeConfig config, const dist::World& world);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  // If the engine is still running, shuts it down on the first rank, and follows it on the others.
  ~Runtime() override;

  bool is_first() const { return world_.ranks().rank() == 0; }
  const Placement& placement() const { return placement_; }
  // It is shared so that a background thread, such as one that hashes the files, may outlive the Runtime.
  const std::shared_ptr<const ModelFiles>& model() const { return model_; }
  // The tokenizer, chat template and defaults with which requests are parsed. Only the first rank has it, and
  // not with `skip_tokenizer`.
  const frontend::ModelContext& context() const { return text_.value().context; }

  // Call it once, on all ranks. It chooses the layout, plans the memory, loads the weights and starts the
  // engine. `check_limits` may refuse the plan by throwing, before any weight is read.
  void load(const std::function<void(const engine::EngineLimits&)>& check_limits = {});
  // After `load`: this rank's plan and executor, for measuring.
  Rank& rank() { return rank_.value(); }

  // These are for the first rank, between `load` and `shut_down`. Generator describes them.
  void submit(engine::SequenceId id, engine::SequenceRequest request) override;
  std::vector<engine::SequenceUpdate> poll() override;
  void cancel(engine::SequenceId id) override { generator().cancel(id); }
  bool wants_more() const override { return generator().wants_more(); }
  bool idle() const override { return generator().idle(); }
  engine::GeneratorLimits limits() const override { return generator().limits(); }
  int32_t replicas() const override { return generator().replicas(); }
  int64_t held_pages() const override { return generator().held_pages(); }

  // The watchdog ends the job when the first rank stops polling for long. A client that has to wait for its
  // own users sets this meanwhile.
  void set_awaiting_clients(bool awaiting);

  // The first rank calls `shut_down`, which drops the unfinished sequences. Every other rank calls `follow`,
  // which runs its part of each step until then. Both return the counts of all replicas together.
  engine::EngineCounts shut_down();
  engine::EngineCounts follow();

  // Call it on all ranks: the first runs `client` and shuts down, and the others follow. An InputError from
  // `client` is then thrown on all of them, as a SharedFailure.
  engine::EngineCounts drive(const std::function<void()>& client);

  // For a client that all ranks run, such as a Python script. Call these on all ranks. `pause` lets every
  // rank return to the client, and keeps the prefix cache. The others need a paused Runtime and leave it
  // paused. What they refuse is a SharedFailure.
  void pause();
  // The first rank runs `client`, which must leave no sequence unfinished, and the others follow meanwhile.
  void resume_for(const std::function<void()>& client);
  // Throws if the Runtime is asleep, broken or without weights, as `resume_for` does.
  void require_weights() const;
  void reset_prefix_cache();
  // Loads another checkpoint of the same architecture into the same memory, waking up first, and empties the
  // prefix cache. If it is refused before any weight is read, the old weights stay. After a later failure
  // there are none until a call succeeds.
  void load_weights(const std::string& name);
  // Gives the device's memory back. Unless the weights are kept, in host memory, `load_weights` must follow.
  void sleep(bool keeps_weights);
  void wake_up();

 private:
  void start_engine();
  void open();
  engine::MeshEngine& running_engine() const;
  engine::Generator& generator() const;
  engine::EngineCounts shut_down_or_follow();
  engine::EngineCounts retire_engine();
  // Runs `task`, and if that fails on this rank alone, marks the Runtime as broken.
  template <typename Task>
  auto noting_failure(const Task& task);

  // Each member may refer to those before it.
  RuntimeConfig config_;
  std::unique_ptr<dist::World> own_world_;  // null if the world is the client's
  const dist::World& world_;
  Placement placement_;
  std::shared_ptr<const ModelFiles> model_;
  std::optional<ModelText> text_;
  std::optional<Rank> rank_;
  std::optional<ReplicaCompiler> compiler_;
  std::optional<dist::SteppingScope> stepping_;
  std::unique_ptr<engine::MeshEngine> engine_;  // null before `load`, after shutting down, and while asleep
  std::exception_ptr failure_;                  // what broke the Runtime
  bool paused_ = false;
  std::string lost_weights_;  // why the weights are undefined; empty if they are not
};

}  // namespace infer_dist::runtime
