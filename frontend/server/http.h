#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/server/connection_table.h"

// HTTP/1.1, by libmicrohttpd. Each connection has a thread, on which the handler may wait.

struct MHD_Daemon;

namespace infer_dist {

struct HttpRequest {
  std::string method;
  std::string path;  // decoded, and without the query
  // These headers are empty when they are absent.
  std::string authorization;
  std::string host;
  std::string origin;
  bool from_own_user = false;  // found out only under `HttpSettings::own_user_only`
  int64_t max_body_bytes = 0;  // that will be kept, as far as the headers tell
  std::string body;
  bool body_too_large = false;
  std::function<bool()> client_gone;

  // The rest is for the handler to set. An authorized request keeps its connection from being displaced.
  bool authorized = false;
  // These are released, at the latest, once the response is sent or the connection lost.
  std::shared_ptr<void> body_reservation;
  std::vector<std::shared_ptr<void>> held;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  std::vector<std::pair<const char*, const char*>> headers;
  // If set, it gives the body's parts as they come, and an empty one at the end.
  std::function<std::string()> stream;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Before the body is read. If there is a response, the body is dropped.
  virtual std::optional<HttpResponse> check_headers(HttpRequest& request) = 0;
  virtual HttpResponse respond(HttpRequest& request) = 0;
};

struct HttpSettings {
  std::string host;
  int32_t port = 0;  // 0: any that is free
  int32_t connections = 0;
  int64_t body_bytes = 0;
  bool own_user_only = false;
  // For the headers of a new connection. Then again for a body, which also gets a second for each 16 KiB.
  int32_t request_seconds = 20;
  // For the headers of a further request, and for a client to take the next bytes of a response.
  int32_t idle_seconds = 120;
};

class HttpServer {
 public:
  // An address that cannot be had is an InputError. The handler must outlive it, and no longer wait then.
  HttpServer(HttpSettings settings, HttpHandler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // "http://127.0.0.1:8000"
  const std::string& url() const { return url_; }

 private:
  friend struct HttpExchange;

  HttpSettings settings_;
  HttpHandler& handler_;
  std::string url_;
  ConnectionTable connections_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace infer_dist
