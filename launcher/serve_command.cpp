#include "core/base/format.h"
#include "dist/agreement.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/server/api.h"
#include "launcher/api_key_guard.h"
#include "launcher/commands.h"
#include "launcher/engine_counts.h"
#include "launcher/server_stopper.h"
#include "launcher/stop_signals.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"
#include "runtime/runtime.h"

namespace infer_dist::launcher {
namespace {

frontend::AccessRules access_rules(const Options& options) {
  frontend::AccessRules rules{api_key_of(options), options.no_auth, options.host};
  if (rules.key.empty()) return rules;
  if (rules.open) throw InputError("--no-auth contradicts the key in INFER_DIST_API_KEY");
  require_private_api_key(rules.key, options.api_key.has_value());
  return rules;
}

// Rank 0's HTTP side. It listens before the weights are loaded, so that a port in use is refused early.
struct ServerFrontend {
  frontend::ModelContext context;
  frontend::CompletionService service;
  std::optional<frontend::Api> api;
  std::optional<frontend::HttpServer> http;

  ServerFrontend(const Options& options, const runtime::Runtime& runtime)
      : context(runtime.context()), service(options.max_concurrent_requests) {
    const frontend::AccessRules access = access_rules(options);
    api.emplace(
        frontend::ApiSettings{
            access, {options.config.model.name, runtime.model()->name}, options.config.reproducible},
        context, service);
    // More connections than requests: clients keep idle ones open, and a refused request needs one too.
    const int32_t connections = 2 * options.max_concurrent_requests + 1024;
    http.emplace(frontend::HttpSettings{options.host, options.port, connections, frontend::max_line_bytes,
                                        access.own_user_only()},
                 *api);
  }
};

}  // namespace

int run_serve(const dist::World& world, const Options& options) {
  runtime::Runtime runtime(options.config, world);
  std::optional<ServerFrontend> frontend;
  dist::run_on_first(world.ranks(), [&] { frontend.emplace(options, runtime); });
  runtime::abort_on_lone_failure(world, [&] {
    runtime.load();
    // Until here a signal simply ends the process. From here on, a signal makes the server drain its open
    // requests.
    dist::run_together(world.ranks(), catch_stop_signals);
    const std::jthread stopper =
        start_server_stopper(world.watchdog(), frontend ? &frontend->service : nullptr);
    const engine::EngineCounts counts = runtime.drive([&] {
      frontend->api->set_cache_pages(int64_t{runtime.rank().limits().pages} * runtime.replicas());
      frontend->service.open(runtime.limits());
      runtime::say(
          fmt::format("serving {} on {}", quote(frontend->context.model_name), frontend->http->url()));
      frontend->service.run(runtime, [&](bool waits) { runtime.set_awaiting_clients(waits); });
    });
    if (frontend) print_engine_counts(counts, options.config.speculation.has_value());
  });
  // A barrier. If rank 0 has cut requests off and exited, the others wait here until their watchdogs exit
  // with its code.
  dist::run_together(world.ranks(), [] {});
  return exit_code::complete;
}

}  // namespace infer_dist::launcher
