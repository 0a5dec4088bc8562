#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/server/connection_table.h"

// An HTTP/1.1 server on libmicrohttpd. Each connection has its own thread, so the handler may block.

struct MHD_Daemon;

namespace infer_dist::frontend {

struct HttpRequest {
  std::string method;
  std::string path;  // percent-decoded, and without the query
  // These headers are empty when they are absent.
  std::string authorization;
  std::string host;
  std::string origin;
  bool from_own_user = false;  // only determined if HttpSettings::own_user_only is set
  int64_t max_body_bytes = 0;  // an upper bound on the size of `body`, known from the headers
  std::string body;
  bool body_too_large = false;
  std::function<bool()> client_gone;

  // The handler sets the members from here on. Once a request is authorized, its connection cannot be
  // evicted.
  bool authorized = false;
  // Resources that the request holds. They are released at the latest when the response has been sent or the
  // connection is lost.
  std::shared_ptr<void> body_reservation;
  std::vector<std::shared_ptr<void>> held;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  std::vector<std::pair<const char*, const char*>> headers;
  // If set, the response is streamed: each call blocks for the next chunk, and returns "" at the end.
  std::function<std::string()> stream;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Called before the body is read. Returning a response rejects the request, and its body is discarded.
  virtual std::optional<HttpResponse> check_headers(HttpRequest& request) = 0;
  virtual HttpResponse respond(HttpRequest& request) = 0;
};

struct HttpSettings {
  std::string host;
  int32_t port = 0;  // 0 picks any free port
  int32_t connections = 0;
  int64_t body_bytes = 0;
  bool own_user_only = false;
  // The deadline for a new connection's headers. The body then gets as many seconds again, plus a second per
  // 16 KiB received.
  int32_t request_seconds = 20;
  // The deadline for the next request on a kept-alive connection, and for a client to read more of a
  // response.
  int32_t idle_seconds = 120;
};

class HttpServer {
 public:
  // Starts listening, or throws InputError if the address is unavailable. The handler must outlive the
  // server, and must not be blocked when the server is destroyed.
  HttpServer(HttpSettings settings, HttpHandler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // For example "http://127.0.0.1:8000".
  const std::string& url() const { return url_; }

 private:
  friend struct HttpExchange;

  HttpSettings settings_;
  HttpHandler& handler_;
  std::string url_;
  ConnectionTable connections_;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace infer_dist::frontend
