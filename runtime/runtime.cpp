#include "runtime/runtime.h"

#include <numeric>
#include <utility>

#include "dist/agreement.h"
#include "dist/watchdog.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"

namespace infer_dist::runtime {

template <typename Task>
auto Runtime::noting_failure(const Task& task) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    return task();
  } catch (const dist::SharedFailure&) {
    throw;
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    throw;
  }
}

Runtime::Runtime(RuntimeConfig config, std::optional<dist::MpiHandle> communicator)
    : config_(std::move(config)), own_world_(join_world(config_, communicator)), world_(*own_world_) {
  // If one rank unwound alone, it would wait in the World's destructor for ranks that never come.
  abort_on_lone_failure(world_, [this] { open(); });
}

Runtime::Runtime(RuntimeConfig config, const dist::World& world) : config_(std::move(config)), world_(world) {
  open();
}

// NOLINTNEXTLINE(bugprone-exception-escape): what the lambda throws ends the job instead
Runtime::~Runtime() {
  // A broken Runtime must end the job only if other ranks wait for this one.
  if (failure_ && world_.ranks().size() == 1) return;
  abort_on_lone_failure(world_, [this] {
    if (failure_) std::rethrow_exception(failure_);
    if (engine_ && !paused_) shut_down_or_follow();
  });
}

void Runtime::open() {
  dist::HostGroup& ranks = world_.ranks();
  dist::run_together(ranks, [&] {
    check_config(config_);
    if (config_.parallel.one_rank_of && ranks.size() > 1)
      throw InputError("--one-rank-of runs one rank alone, but the job has {}", ranks.size());
  });
  if (is_first()) {
    for (const std::string& note : config_.notes) say("note: " + note);
  }
  placement_ = place_rank(ranks, config_.device, config_.reproducible);
  model_ = std::make_shared<const ModelFiles>(open_model(ranks, config_.model, config_.speculation));
  if (config_.model.skip_tokenizer) return;
  dist::run_on_first(ranks, [&] { text_.emplace(*model_, config_.requests, config_.reproducible); });
}

void Runtime::load(const std::function<void(const engine::EngineLimits&)>& check_limits) {
  if (rank_) throw Error("a Runtime can be loaded only once");
  noting_failure([&] {
    Rank& own = rank_.emplace(world_.ranks(), config_, placement_, *model_);
    if (check_limits) dist::run_together(world_.ranks(), [&] { check_limits(own.limits()); });
    if (text_) text_->print_defaults();
    own.load();
    compiler_.emplace(*model_, text_ ? text_->context.tokenizer : nullptr);
    start_engine();
  });
}

void Runtime::start_engine() {
  engine_.reset();
  paused_ = false;
  stepping_.emplace(dist::activity_of(world_.ranks()));
  engine_ = rank().start_engine(compiler_.value());
}

engine::MeshEngine& Runtime::running_engine() const {
  if (!engine_) throw Error("the Runtime is not running: it has not been loaded, or it has shut down");
  return *engine_;
}

engine::Generator& Runtime::generator() const {
  if (!is_first()) throw Error("only the first rank drives a Runtime; the others follow it");
  return running_engine().generator();
}

void Runtime::submit(engine::SequenceId id, engine::SequenceRequest request) {
  generator().submit(id, std::move(request));
}

std::vector<engine::SequenceUpdate> Runtime::poll() {
  engine::Generator& running = generator();
  return noting_failure([&] { return running.poll(); });
}

void Runtime::set_awaiting_clients(bool awaiting) { world_.watchdog().activity().awaits_clients = awaiting; }

engine::EngineCounts Runtime::shut_down() {
  if (!is_first()) throw Error("only the first rank shuts a Runtime down; the others follow it");
  engine::MeshEngine& engine = running_engine();
  return noting_failure([&] {
    engine.shut_down();
    return retire_engine();
  });
}

engine::EngineCounts Runtime::follow() {
  if (is_first()) throw Error("the first rank drives a Runtime, and cannot follow it");
  engine::MeshEngine& engine = running_engine();
  return noting_failure([&] {
    engine.follow();
    return retire_engine();
  });
}

engine::EngineCounts Runtime::shut_down_or_follow() { return is_first() ? shut_down() : follow(); }

// Destroys the engine, which has shut down, and sums its counts over the ranks.
engine::EngineCounts Runtime::retire_engine() {
  engine::EngineCounts counts = std::exchange(engine_, nullptr)->counts();
  for (int64_t* count : {&counts.steps, &counts.replayed_steps, &counts.preemptions,
                         &counts.drafts.verifications, &counts.drafts.drafted, &counts.drafts.accepted}) {
    const std::vector<int64_t> all = dist::gather_counts(world_.ranks(), *count);
    *count = std::reduce(all.begin(), all.end());
  }
  stepping_.reset();
  return counts;
}

engine::EngineCounts Runtime::drive(const std::function<void()>& client) {
  std::exception_ptr refusal;
  if (is_first()) {
    try {
      noting_failure(client);
    } catch (const InputError&) {
      // An InputError does not break the engine, so the ranks can shut down cleanly and then all throw it.
      refusal = std::exchange(failure_, nullptr);
    }
  }
  const engine::EngineCounts counts = shut_down_or_follow();
  dist::run_on_first(world_.ranks(), [&] {
    if (refusal) std::rethrow_exception(refusal);
  });
  return counts;
}

void Runtime::pause() {
  engine::MeshEngine& engine = running_engine();
  noting_failure([&] { is_first() ? engine.shut_down() : engine.follow(); });
  stepping_.reset();
  paused_ = true;
}

void Runtime::require_weights() const {
  if (failure_) std::rethrow_exception(failure_);
  if (!lost_weights_.empty())
    throw dist::SharedFailure(
        fmt::format("the model has no weights, since {}; call load_weights", lost_weights_), false);
  if (!engine_) throw dist::SharedFailure("the model is asleep; call wake_up", false);
}

void Runtime::resume_for(const std::function<void()>& client) {
  require_weights();
  noting_failure([&] {
    paused_ = false;
    stepping_.emplace(dist::activity_of(world_.ranks()));
    engine_->resume();
    if (is_first()) client();
  });
  pause();
}

// The prefix cache belongs to the scheduler, so a new engine has an empty one.
void Runtime::reset_prefix_cache() {
  if (!engine_) return;
  noting_failure([&] { start_engine(); });
  pause();
}

void Runtime::load_weights(const std::string& name) {
  noting_failure([&] {
    const ModelFiles other = open_model(world_.ranks(), {.name = name, .quantize = config_.model.quantize});
    const std::vector<WeightSpec> specs = rank().weights_from(other);
    dist::run_on_first(world_.ranks(), [&] {
      if (text_ && text_->tokenizer) require_same_tokens(*model_, other, "the new checkpoint");
    });
    wake_up();
    reset_prefix_cache();
    lost_weights_ = fmt::format("loading {} failed part-way", name);
    rank().replace_weights(other, specs);
    lost_weights_.clear();
  });
}

void Runtime::sleep(bool keeps_weights) {
  noting_failure([&] {
    if (!engine_) return;
    rank().save_weights(keeps_weights && lost_weights_.empty());
    engine_.reset();
    rank().release_memory();
    if (!keeps_weights) lost_weights_ = "sleeping at level 2 discarded them";
  });
}

void Runtime::wake_up() {
  noting_failure([&] {
    if (engine_) return;
    rank().reclaim_memory();
    start_engine();
    pause();
  });
}

}  // namespace infer_dist::runtime
