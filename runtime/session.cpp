#include "infer_dist/session.h"

#include <exception>

#include "frontend/job/batch_job.h"
#include "frontend/job/list_runner.h"
#include "runtime/bootstrap.h"
#include "runtime/config/config_flags.h"
#include "runtime/runtime.h"

namespace infer_dist {
namespace {

// Between calls of `complete`, the watchdog lets the caller take as long as it likes.
class RuntimeSession final : public Session {
 public:
  RuntimeSession(const dist::World& world, runtime::Runtime& runtime, bool reproducible)
      : world_(world),
        runtime_(runtime),
        runner_(runtime.context(), runtime, stderr),
        reproducible_(reproducible) {
    runtime_.set_awaiting_clients(true);
  }
  ~RuntimeSession() { runtime_.set_awaiting_clients(false); }

  std::vector<std::string> complete(const std::vector<std::string>& requests) override {
    std::vector<std::string> results;
    runtime_.set_awaiting_clients(false);
    runtime::abort_on_lone_failure(
        world_, [&] { results = runner_.run(requests, frontend::creation_time(reproducible_)); });
    runtime_.set_awaiting_clients(true);
    return results;
  }

 private:
  const dist::World& world_;
  runtime::Runtime& runtime_;
  frontend::ListRunner runner_;
  bool reproducible_;
};

}  // namespace

void run_session(const std::vector<std::string>& flags, const std::function<void(Session&)>& work) {
  runtime::RuntimeConfig config;
  const auto read_flags = [&] {
    config = runtime::parse_config(flags);
    return runtime::JoinSettings{config.parallel};
  };
  // An exception for the caller is kept here until all ranks have shut down cleanly.
  std::exception_ptr thrown;
  const auto host_session = [&](const dist::World& world) {
    runtime::Runtime runtime(config, world);
    runtime::abort_on_lone_failure(world, [&] {
      runtime.load();
      runtime.drive([&] {
        RuntimeSession session(world, runtime, config.reproducible);
        try {
          work(session);
        } catch (...) {
          thrown = std::current_exception();
        }
      });
    });
  };
  runtime::run_ranks(flags, read_flags, host_session,
                     [&](const dist::World&, const dist::SharedFailure& failure) {
                       thrown = std::make_exception_ptr(failure);
                     });
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace infer_dist
