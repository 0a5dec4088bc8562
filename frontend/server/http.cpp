#include "frontend/server/http.h"

#include <microhttpd.h>
#include <poll.h>
#include <strings.h>

#include <cstdlib>
#include <utility>

#include "core/error.h"
#include "core/file.h"
#include "frontend/server/listen.h"

namespace infer_dist {

// A request and its response. The library calls `advance` for the headers, for each part of the body, and at
// the body's end. No exception may pass through it, so one that gets here costs the connection.
struct HttpExchange {
  // Most clients read no response until they have sent all, so a body that is refused is read this far.
  static constexpr int64_t most_dropped_bytes = int64_t{256} << 20;

  HttpServer& server;
  MHD_Connection* connection;
  HttpRequest request;
  std::optional<HttpResponse> response;
  int64_t received = 0;
  size_t sent = 0;  // of the stream's part in `response->body`

  static MHD_Result advance(void* server, MHD_Connection* connection, const char* path, const char* method,
                            const char* /*version*/, const char* data, size_t* size, void** state) try {
    auto* exchange = static_cast<HttpExchange*>(*state);
    if (exchange == nullptr) {
      *state = exchange = new HttpExchange{*static_cast<HttpServer*>(server), connection, {method, path}};
      return exchange->begin();
    }
    return *size == 0 ? exchange->answer() : exchange->receive({data, std::exchange(*size, 0)});
  } catch (const std::exception&) {
    return MHD_NO;
  }

  static ssize_t read_stream(void* state, uint64_t /*position*/, char* buffer, size_t room) try {
    auto& exchange = *static_cast<HttpExchange*>(state);
    std::string& part = exchange.response->body;
    if (exchange.sent == part.size()) {
      exchange.untimed([&] { part = exchange.response->stream(); });
      exchange.sent = 0;
    }
    const size_t count = part.copy(buffer, room, exchange.sent);
    exchange.sent += count;
    return count > 0 ? static_cast<ssize_t>(count) : MHD_CONTENT_READER_END_OF_STREAM;
  } catch (const std::exception&) {
    return MHD_CONTENT_READER_END_WITH_ERROR;
  }

  static void end(void* /*unused*/, MHD_Connection* /*connection*/, void** state,
                  MHD_RequestTerminationCode /*cause*/) {
    delete static_cast<HttpExchange*>(std::exchange(*state, nullptr));
  }

 private:
  const char* header(const char* name) const {
    const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value != nullptr ? value : "";
  }

  MHD_Result begin() {
    const MHD_ConnectionInfo* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    if (info == nullptr) return MHD_NO;
    request.client_gone = [descriptor = info->connect_fd] {
      pollfd socket{descriptor, POLLRDHUP, 0};
      return poll(&socket, 1, 0) > 0;
    };
    request.authorization = header(MHD_HTTP_HEADER_AUTHORIZATION);
    const int64_t announced = std::strtoll(header(MHD_HTTP_HEADER_CONTENT_LENGTH), nullptr, 10);
    request.body_too_large = announced > server.settings_.body_bytes;
    response = server.handler_.screen(request);
    const bool waits = strcasecmp(header(MHD_HTTP_HEADER_EXPECT), "100-continue") == 0;
    return (response || request.body_too_large) && (waits || announced > most_dropped_bytes) ? answer()
                                                                                             : MHD_YES;
  }

  MHD_Result receive(std::string_view part) {
    received += std::ssize(part);
    if (received > server.settings_.body_bytes) request.body_too_large = true;
    if (!response && !request.body_too_large) request.body += part;
    return received > most_dropped_bytes ? MHD_NO : MHD_YES;
  }

  // The client is not idle while it waits for us.
  void untimed(const std::function<void()>& wait) const {
    const auto set_timeout = [&](unsigned seconds) {
      if (MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds) != MHD_YES)
        throw Error("cannot set a connection's timeout");
    };
    set_timeout(0);
    wait();
    set_timeout(server.settings_.idle_seconds);
  }

  MHD_Result answer() {
    constexpr size_t stream_block = 16 << 10;
    if (!response) untimed([&] { response = server.handler_.respond(request); });
    request.body = {};
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> own(
        response->stream
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, stream_block, read_stream, this, nullptr)
            : MHD_create_response_from_buffer(response->body.size(), response->body.data(),
                                              MHD_RESPMEM_PERSISTENT),
        MHD_destroy_response);
    if (!own) return MHD_NO;
    response->headers.emplace_back(MHD_HTTP_HEADER_CONTENT_TYPE, response->content_type);
    for (const auto& [name, value] : response->headers) {
      if (MHD_add_response_header(own.get(), name, value) != MHD_YES) return MHD_NO;
    }
    return MHD_queue_response(connection, response->status, own.get());
  }
};

HttpServer::HttpServer(HttpSettings settings, HttpHandler& handler)
    : settings_(std::move(settings)), handler_(handler) {
  const Listener listener = listen_on(settings_.host, settings_.port);
  url_ = listener.url;
  is_local_ = listener.is_local;
  allow_descriptors(settings_.connections);  // if that fails, connections wait until others have closed
  daemon_ = MHD_start_daemon(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC, 0,
      nullptr, nullptr, HttpExchange::advance, this, MHD_OPTION_LISTEN_SOCKET, listener.descriptor,
      MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(settings_.connections),
      MHD_OPTION_CONNECTION_TIMEOUT, static_cast<unsigned>(settings_.idle_seconds),
      MHD_OPTION_NOTIFY_COMPLETED, HttpExchange::end, nullptr, MHD_OPTION_END);
  if (daemon_ == nullptr) throw Error("cannot start the HTTP server on {}", url_);
}

HttpServer::~HttpServer() { MHD_stop_daemon(daemon_); }

}  // namespace infer_dist
