#include "frontend/server/api.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "core/base/format.h"
#include "frontend/job/batch_job.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/log_line.h"
#include "frontend/protocol/request_fields.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/server/call_reader.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view health_path = "/health";
constexpr std::string_view metrics_path = "/metrics";
constexpr std::string_view models_path = "/v1/models";
constexpr std::string_view one_model_path = "/v1/models/";
constexpr std::string_view tokenize_path = "/tokenize";
constexpr std::string_view detokenize_path = "/detokenize";

// The HTTP method that a route takes. Empty for an unknown path.
std::string_view method_of(std::string_view path) {
  if (path == health_path || path == metrics_path || path == models_path || path.starts_with(one_model_path))
    return "GET";
  const bool posted =
      path == completions_url || path == chat_url || path == tokenize_path || path == detokenize_path;
  return posted ? "POST" : "";
}

HttpResponse error_response(const ApiError& error) {
  HttpResponse response{error.status, error.json()};
  if (error.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

ApiError client_gone() { return {499, "client_gone", "the client has closed the connection"}; }

ApiError no_memory_left() {
  return {429, "queue_full", "the requests that are open take all the memory that is kept for them"};
}

// Blocks until the call has stream events or has ended. Returns an empty update if the client disconnects.
ApiCall::Update await_update(ApiCall& call, const HttpRequest& request, const CompletionService& service) {
  while (true) {
    if (service.is_cut_off())
      call.fail({503, "stopping", "the server stopped before the request was finished"});
    ApiCall::Update update = call.wait(std::chrono::milliseconds(250));
    if (update.over || !update.events.empty()) return update;
    if (request.client_gone()) return {};
  }
}

}  // namespace

Api::Api(ApiSettings settings, const ModelContext& context, CompletionService& service)
    : settings_(std::move(settings)),
      context_(context),
      service_(service),
      id_salt_(std::random_device()()) {}

std::optional<ApiError> Api::refusal(HttpRequest& request) {
  std::optional<ApiError> denial = check_access(settings_.access, request);
  request.authorized = !denial;
  // /health is exempt from the API key, since health probes do not have it. On a server without a key, a
  // denial comes from the user, Origin or Host check, and those apply to /health too.
  if (denial && (request.path != health_path || settings_.access.key.empty())) return denial;
  const std::string_view method = method_of(request.path);
  if (method.empty()) return ApiError{404, "unknown_route", "there is no route " + quote(request.path)};
  if (request.method != method)
    return ApiError{405, "wrong_method", fmt::format("this route takes {}", method)};

  const std::shared_ptr<void> place = method == "POST" ? service_.open_request() : nullptr;
  if (place) {
    request.body_reservation = service_.reserve(request.max_body_bytes);
    if (!request.body_reservation) return no_memory_left();
    request.held.push_back(place);
  }
  if (place || request.path == metrics_path) return std::nullopt;
  const CompletionService::State state = service_.state();
  if (state == CompletionService::State::starting)
    return ApiError{503, "starting", "the model is still loading"};
  if (state == CompletionService::State::stopping) return ApiError{503, "stopping", "the server is stopping"};
  if (method != "POST") return std::nullopt;
  return ApiError{
      429, "queue_full",
      fmt::format("{} requests are open already; see --max-concurrent-requests", service_.max_requests())};
}

std::optional<HttpResponse> Api::check_headers(HttpRequest& request) {
  const std::optional<ApiError> error = refusal(request);
  if (!error) return std::nullopt;
  if (request.method == "POST") service_.metrics().count_response(error->status);
  HttpResponse response = error_response(*error);
  if (error->status == 405)
    response.headers.emplace_back("Allow", method_of(request.path) == "GET" ? "GET" : "POST");
  return response;
}

HttpResponse Api::respond(HttpRequest& request) {
  if (request.method != "POST") return get(request.path);
  HttpResponse response;
  try {
    response = post(request);
  } catch (const RequestError& error) {
    response = error_response(api_error(error));
  } catch (const std::exception& error) {
    log_line(settings_.log,
             fmt::format("warning: a request to {} failed: {}", request.path, quote(error.what())));
    response = error_response({500, "internal_error", error.what()});
  }
  service_.metrics().count_response(response.status);
  return response;
}

std::optional<ApiError> Api::check_model(std::string_view name) const {
  if (name == context_.model_name || std::ranges::count(settings_.other_names, name) > 0) return std::nullopt;
  return ApiError{
      404, "model_not_found",
      fmt::format("there is no model {}; this server has {}", quote(name), quote(context_.model_name))};
}

HttpResponse Api::get(std::string_view path) {
  if (path == health_path) return {.body = R"({"status":"ok"})"};
  if (path == metrics_path) {
    return {.body = service_.metrics().text(service_.open_requests(), cache_pages_),
            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  }
  std::string model = R"({"id":)";
  append_json_string(model, context_.model_name);
  model += fmt::format(R"(,"object":"model","created":{},"owned_by":"infer_dist","max_model_len":{}}})",
                       context_.chat.now, service_.limits().context_length);
  if (path == models_path) return {.body = R"({"object":"list","data":[)" + model + "]}"};
  const std::optional<ApiError> error = check_model(path.substr(one_model_path.size()));
  return error ? error_response(*error) : HttpResponse{.body = model};
}

HttpResponse Api::post(HttpRequest& request) {
  if (request.body_too_large) {
    return error_response(
        {413, error_codes::request_too_large, "the body is longer than " + format_bytes(max_line_bytes)});
  }
  std::shared_ptr<ApiCall> call;
  BodyHeader header;
  {
    const std::shared_ptr<void> slot = service_.acquire_parsing_slot();
    // The body's text and JSON tree are freed at the end of this block, before the call runs.
    const std::string text = std::move(request.body);
    const nlohmann::json fields = parse_json_object(text);
    if (const Field model = Field::of(fields, "model")) {
      if (const std::optional<ApiError> error = check_model(model.string())) return error_response(*error);
    }
    const RequestBody body{fields, text, request.path};
    ModelContext context = context_;
    context.chat.now = creation_time(settings_.reproducible);
    if (request.path == tokenize_path) return {.body = answer_tokenize(body, context, service_.limits())};
    if (request.path == detokenize_path) return {.body = answer_detokenize(body, context, service_.limits())};

    warn_of_unknown_fields(fields);
    const std::string number = std::to_string(++calls_);
    header = {(request.path == chat_url ? "chatcmpl-" : "cmpl-") + hash_text(stable_hash(number, id_salt_)),
              context.chat.now, context.model_name};
    call = read_call(body, header, number, context, service_.limits());
  }
  request.body_reservation.reset();
  std::shared_ptr<void> reservation = service_.reserve(call->bytes());
  if (!reservation) return error_response(no_memory_left());
  call->hold(std::move(reservation));
  return run(request, call, header);
}

HttpResponse Api::run(HttpRequest& request, const std::shared_ptr<ApiCall>& call, const BodyHeader& header) {
  request.held.emplace_back(call.get(), [this, call](ApiCall*) { service_.abandon(*call, client_gone()); });
  service_.submit(call);
  if (call->streams()) {
    return {.content_type = "text/event-stream",
            .headers = {{"Cache-Control", "no-cache"}},
            .stream = [this, call, &request] { return await_update(*call, request, service_).events; }};
  }
  if (!await_update(*call, request, service_).over) return error_response(client_gone());
  if (call->error()) return error_response(*call->error());
  HttpResponse response;
  append_completion_body(response.body, header, call->completions());
  return response;
}

void Api::warn_of_unknown_fields(const nlohmann::json& fields) {
  constexpr size_t max_warnings = 100;
  for (auto field = fields.begin(); field != fields.end(); ++field) {
    const std::string& name = field.key();
    if (!is_user_column(name, *field, fields) || name == "user") continue;
    const std::scoped_lock lock(warnings_mutex_);
    if (unknown_fields_.size() < max_warnings && unknown_fields_.insert(quote(name)).second)
      log_line(settings_.log,
               fmt::format("warning: requests have the unknown field {}, which is ignored", quote(name)));
  }
}

}  // namespace infer_dist::frontend
