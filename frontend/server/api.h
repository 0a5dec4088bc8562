#pragma once

#include <cstdio>
#include <set>

#include "frontend/server/access.h"
#include "frontend/server/service.h"

// The server's HTTP routes: OpenAI's API, /tokenize, /detokenize, /health and /metrics. docs/serving.md
// describes them.

namespace infer_dist::frontend {

struct ApiSettings {
  AccessRules access;
  std::vector<std::string> other_names;  // accepted as `model`, besides ModelContext::model_name
  bool reproducible = false;
  std::FILE* log = stderr;  // may be null
};

// Authenticates, parses and answers requests, each on its connection's thread. `context` and `service` must
// outlive it.
class Api final : public HttpHandler {
 public:
  Api(ApiSettings settings, const ModelContext& context, CompletionService& service);

  // Sets the KV cache size that /metrics shows. Call it before the service runs.
  void set_cache_pages(int64_t pages) { cache_pages_ = pages; }

  std::optional<HttpResponse> check_headers(HttpRequest& request) override;
  HttpResponse respond(HttpRequest& request) override;

 private:
  std::optional<ApiError> refusal(HttpRequest& request);
  HttpResponse get(std::string_view path);
  HttpResponse post(HttpRequest& request);
  HttpResponse run(HttpRequest& request, const std::shared_ptr<ApiCall>& call, const BodyHeader& header);
  std::optional<ApiError> check_model(std::string_view name) const;
  void warn_of_unknown_fields(const nlohmann::json& fields);

  ApiSettings settings_;
  const ModelContext& context_;
  CompletionService& service_;
  std::atomic<int64_t> cache_pages_ = 0;
  uint64_t id_salt_;
  std::atomic<uint64_t> calls_ = 0;
  std::mutex warnings_mutex_;
  std::set<std::string> unknown_fields_;
};

}  // namespace infer_dist::frontend
