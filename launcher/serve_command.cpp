#include "core/base/format.h"
#include "dist/agreement.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/server/api.h"
#include "launcher/api_key_guard.h"
#include "launcher/commands.h"
#include "launcher/server_stopper.h"
#include "launcher/stop_signals.h"
#include "runtime/log.h"
#include "runtime/model_text.h"
#include "runtime/rank.h"
#include "runtime/replica_compiler.h"

namespace infer_dist {
namespace {

AccessRules access_rules(const Options& options) {
  AccessRules rules{api_key_of(options), options.no_auth, options.host};
  if (rules.key.empty()) return rules;
  if (rules.open) throw InputError("--no-auth contradicts the key in INFER_DIST_API_KEY");
  require_private_api_key(rules.key, options.api_key.has_value());
  return rules;
}

// The first rank's side of a server. It listens from the start, so that a port in use is refused early.
struct ServerFrontend : ModelText {
  CompletionService service;
  std::optional<Api> api;
  std::optional<HttpServer> http;

  ServerFrontend(const Options& options, const ModelFiles& model)
      : ModelText(options, model), service(options.max_concurrent_requests) {
    if (!options.served_model_name.empty()) context.model_name = options.served_model_name;
    const AccessRules access = access_rules(options);
    api.emplace(ApiSettings{access, {options.model, model.name}, options.reproducible}, context, service);
    // Clients keep idle connections, and those that are refused need one too.
    const int32_t connections = 2 * options.max_concurrent_requests + 1024;
    http.emplace(
        HttpSettings{options.host, options.port, connections, max_line_bytes, access.own_user_only()}, *api);
  }
};

}  // namespace

int run_serve(const World& world, const Options& options) {
  const Placement placement = place_rank(world.ranks(), options);
  const ModelFiles model = open_model(world.ranks(), options);
  std::optional<ServerFrontend> frontend;
  run_on_first(world.ranks(), [&] { frontend.emplace(options, model); });
  Rank rank(world.ranks(), options, placement, model);
  abort_on_lone_failure(world, [&] {
    if (frontend) frontend->print_defaults();
    rank.load();
    run_together(world.ranks(), catch_stop_signals);
    const std::jthread stopper =
        start_server_stopper(world.watchdog(), frontend ? &frontend->service : nullptr);
    const auto drive = [&](Generator& generator) {
      frontend->api->set_cache_pages(int64_t{rank.limits().pages} * rank.layout().replicas);
      frontend->service.open(generator.limits());
      say(fmt::format("serving {} on {}", quote(frontend->context.model_name), frontend->http->url()));
      frontend->service.run(generator,
                            [&](bool waits) { world.watchdog().activity().awaits_clients = waits; });
    };
    ReplicaCompiler compiler(options, model, frontend ? frontend->context.tokenizer : nullptr);
    const ServedCounts counts = rank.serve(drive, &compiler);
    if (frontend) print_engine_counts(counts, options);
  });
  // If the first rank has cut requests off, it never comes here, and the others exit with its code.
  run_together(world.ranks(), [] {});
  return exit_code::complete;
}

}  // namespace infer_dist
