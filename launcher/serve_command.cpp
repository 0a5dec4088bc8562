#include <thread>

#include "core/format.h"
#include "dist/agreement.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/server/api.h"
#include "launcher/commands.h"
#include "launcher/log.h"
#include "launcher/model_text.h"
#include "launcher/rank.h"
#include "launcher/replica_compiler.h"
#include "launcher/stop_signals.h"

namespace infer_dist {
namespace {

// The first rank's side of a server. It listens from the start, so that a port in use is refused early.
struct ServerFrontend : ModelText {
  CompletionService service;
  std::optional<Api> api;
  std::optional<HttpServer> http;

  ServerFrontend(const Options& options, const ModelFiles& model)
      : ModelText(options, model), service(options.max_concurrent_requests) {
    if (!options.served_model_name.empty()) context.model_name = options.served_model_name;
    const std::string key = api_key_of(options);
    api.emplace(ApiSettings{key, {options.model, model.name}, options.reproducible}, context, service);
    // Clients keep idle connections, and those that are refused need one too.
    const int32_t connections = 2 * options.max_concurrent_requests + 1024;
    http.emplace(HttpSettings{options.host, options.port, connections, max_line_bytes}, *api);
    if (key.empty() && !http->is_local())
      say(fmt::format("warning: there is no API key, so whoever can reach {} can use it", http->url()));
  }
};

// On each rank, it passes signals on. On the first it stops the service.
std::jthread watch_for_stop(const World& world, CompletionService* service) {
  return std::jthread([&world, service](const std::stop_token& dismissed) {
    while (!dismissed.stop_requested()) {
      if (const std::optional<StopRequest> request = poll_stop(world.watchdog(), {})) {
        if (service == nullptr) return;
        service->stop();
        return say(fmt::format("stopping because of {}, after {}", describe(*request),
                               count_of(service->open_requests(), "open request")));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  });
}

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
    const std::jthread stopper = watch_for_stop(world, frontend ? &frontend->service : nullptr);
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
  return exit_code::complete;
}

}  // namespace infer_dist
