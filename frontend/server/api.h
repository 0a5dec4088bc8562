#pragma once

#include <cstdio>
#include <set>

#include "frontend/server/access.h"
#include "frontend/server/service.h"

namespace infer_dist {

struct ApiSettings {
  AccessRules access;
  std::vector<std::string> other_names;  // that a request may call the model, beside the context's
  bool reproducible = false;
  std::FILE* log = stderr;  // may be null
};

// OpenAI's routes and ours, as docs/serving.md describes them. The arguments must outlive it.
class Api final : public HttpHandler {
 public:
  Api(ApiSettings settings, const ModelContext& context, CompletionService& service);

  // Before the service runs.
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

}  // namespace infer_dist
