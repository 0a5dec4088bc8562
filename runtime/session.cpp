#include "infer_dist/session.h"

#include "dist/watchdog.h"
#include "frontend/job/batch_job.h"
#include "frontend/job/list_runner.h"
#include "launcher/commands.h"
#include "runtime/bootstrap.h"
#include "runtime/model_text.h"
#include "runtime/rank.h"
#include "runtime/replica_compiler.h"

namespace infer_dist {
namespace {

// Between calls, the caller may take as long as it likes without being judged to have stalled.
class LoadedSession final : public Session {
 public:
  LoadedSession(const World& world, const ModelContext& context, Generator& generator, bool reproducible)
      : world_(world), runner_(context, generator, stderr), reproducible_(reproducible) {
    await_caller(true);
  }
  ~LoadedSession() { await_caller(false); }

  std::vector<std::string> complete(const std::vector<std::string>& requests) override {
    std::vector<std::string> results;
    await_caller(false);
    abort_on_lone_failure(world_, [&] { results = runner_.run(requests, creation_time(reproducible_)); });
    await_caller(true);
    return results;
  }

 private:
  void await_caller(bool waits) const { world_.watchdog().activity().awaits_clients = waits; }

  const World& world_;
  ListRunner runner_;
  bool reproducible_;
};

void host_session(const World& world, const Options& options, const std::function<void(Session&)>& work) {
  const Placement placement = place_rank(world.ranks(), options);
  const ModelFiles model = open_model(world.ranks(), options);
  std::optional<ModelText> text;
  run_on_first(world.ranks(), [&] { text.emplace(options, model); });
  Rank rank(world.ranks(), options, placement, model);
  abort_on_lone_failure(world, [&] {
    if (text) text->print_defaults();
    rank.load();
    const auto drive = [&](Generator& generator) {
      LoadedSession session(world, text->context, generator, options.reproducible);
      work(session);
    };
    ReplicaCompiler compiler(options, model, text ? text->context.tokenizer : nullptr);
    rank.serve(drive, &compiler);
  });
}

}  // namespace

void run_session(const std::vector<std::string>& flags, const std::function<void(Session&)>& work) {
  // It waits until the ranks have parted in order.
  std::exception_ptr thrown;
  const auto guarded_work = [&](Session& session) {
    try {
      work(session);
    } catch (...) {
      thrown = std::current_exception();
    }
  };
  run_ranks(
      flags, parse_session_options,
      [&](const World& world, const Options& options) { host_session(world, options, guarded_work); },
      [&](const World&, const SharedFailure& failure) { thrown = std::make_exception_ptr(failure); });
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace infer_dist
