#include "frontend/server/http.h"

#include <microhttpd.h>
#include <poll.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/base/error.h"
#include "core/base/file.h"
#include "frontend/server/listen.h"
#include "frontend/server/socket_owner.h"

namespace infer_dist::frontend {
namespace {

int socket_of(MHD_Connection* connection) {
  const MHD_ConnectionInfo* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
  return info != nullptr ? info->connect_fd : -1;
}

ConnectionTable::Clock::time_point seconds_from_now(int32_t seconds) {
  return ConnectionTable::Clock::now() + std::chrono::seconds(seconds);
}

// Caps the connections below the limits on descriptors and threads. The table must fill up before the process
// runs out of either, or idle connections would never be evicted.
int64_t connection_capacity(int32_t wanted) {
  constexpr rlim_t for_other_uses = 512;
  allow_descriptors(wanted + int64_t{for_other_uses});
  rlim_t capacity = wanted;
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_NPROC}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) throw Error("cannot read the limits on files and threads");
    capacity = std::min(capacity, limit.rlim_cur - std::min(for_other_uses, limit.rlim_cur / 2));
  }
  return static_cast<int64_t>(capacity);
}

}  // namespace

// One request and its response. libmicrohttpd calls `advance` for the headers, for each chunk of the body,
// and at the body's end. Exceptions must not unwind its C frames, so one that gets here closes the
// connection.
struct HttpExchange {
  // Most clients read no response until they have sent the whole body, so a rejected body is still drained,
  // up to this size.
  static constexpr int64_t max_dropped_bytes = int64_t{256} << 20;
  static constexpr int64_t slowest_body_bytes_per_second = 16 << 10;

  HttpServer& server;
  MHD_Connection* connection;
  int socket;
  HttpRequest request;
  std::optional<HttpResponse> response;
  ConnectionTable::Clock::time_point body_deadline;  // before the extension for bytes received
  int64_t received = 0;
  size_t sent = 0;  // bytes already sent of the stream chunk in `response->body`

  static MHD_Result advance(void* server, MHD_Connection* connection, const char* path, const char* method,
                            const char* /*version*/, const char* data, size_t* size, void** state) try {
    auto* exchange = static_cast<HttpExchange*>(*state);
    if (exchange == nullptr) {
      *state = exchange = new HttpExchange{
          *static_cast<HttpServer*>(server), connection, socket_of(connection), {method, path}};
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
    const std::unique_ptr<HttpExchange> exchange(static_cast<HttpExchange*>(std::exchange(*state, nullptr)));
    if (exchange) exchange->set_deadline(seconds_from_now(exchange->server.settings_.idle_seconds));
  }

  // libmicrohttpd closes a socket only after this callback, so the table never holds a reused descriptor.
  static void track_connection(void* state, MHD_Connection* connection, void** /*unused*/,
                               MHD_ConnectionNotificationCode event) try {
    auto& server = *static_cast<HttpServer*>(state);
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) return server.connections_.remove(socket_of(connection));
    server.connections_.add(socket_of(connection), seconds_from_now(server.settings_.request_seconds));
  } catch (const std::exception&) {
    shutdown(socket_of(connection), SHUT_RDWR);
  }

 private:
  const char* header(const char* name) const {
    const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value != nullptr ? value : "";
  }

  void set_deadline(ConnectionTable::Clock::time_point deadline) const {
    server.connections_.set_deadline(socket, deadline);
  }

  MHD_Result begin() {
    const HttpSettings& settings = server.settings_;
    body_deadline = seconds_from_now(settings.request_seconds);
    set_deadline(body_deadline);
    request.client_gone = [descriptor = socket] {
      pollfd hangup{descriptor, POLLRDHUP, 0};
      return poll(&hangup, 1, 0) > 0;
    };
    request.host = header(MHD_HTTP_HEADER_HOST);
    request.origin = header("Origin");
    request.from_own_user = settings.own_user_only && peer_user(socket) == geteuid();
    request.authorization = header(MHD_HTTP_HEADER_AUTHORIZATION);
    const int64_t announced = std::strtoll(header(MHD_HTTP_HEADER_CONTENT_LENGTH), nullptr, 10);
    request.body_too_large = announced > settings.body_bytes;
    const bool chunked = *header(MHD_HTTP_HEADER_TRANSFER_ENCODING) != '\0';
    if (!request.body_too_large)
      request.max_body_bytes = chunked ? settings.body_bytes : std::max<int64_t>(announced, 0);
    response = server.handler_.check_headers(request);
    if (request.authorized) server.connections_.trust(socket);
    const bool waits = strcasecmp(header(MHD_HTTP_HEADER_EXPECT), "100-continue") == 0;
    return (response || request.body_too_large) && (waits || announced > max_dropped_bytes) ? answer()
                                                                                            : MHD_YES;
  }

  MHD_Result receive(std::string_view part) {
    received += std::ssize(part);
    if (received > server.settings_.body_bytes) request.body_too_large = true;
    if (!response && !request.body_too_large) {
      request.body += part;
      set_deadline(body_deadline + std::chrono::seconds(received / slowest_body_bytes_per_second));
    }
    return received > max_dropped_bytes ? MHD_NO : MHD_YES;
  }

  // Runs `wait` with the idle timeout off, since a client that waits for the engine is not idle.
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
    set_deadline(ConnectionTable::no_deadline);
    if (!response) untimed([&] { response = server.handler_.respond(request); });
    std::string().swap(request.body);
    request.body_reservation.reset();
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
    : settings_(std::move(settings)),
      handler_(handler),
      connections_(connection_capacity(settings_.connections)) {
  const Listener listener = listen_on(settings_.host, settings_.port, settings_.own_user_only);
  url_ = listener.url;
  if (settings_.own_user_only && !kernel_names_socket_owners(listener.descriptor)) {
    close(listener.descriptor);
    throw InputError(
        "this kernel does not say which user a connection is from, so set a key in INFER_DIST_API_KEY");
  }
  // ConnectionTable enforces the real limit. libmicrohttpd's must be higher, as it also counts connections
  // that were dropped and are not yet closed.
  const unsigned library_limit = 2 * settings_.connections + 64;
  daemon_ = MHD_start_daemon(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC, 0,
      nullptr, nullptr, HttpExchange::advance, this, MHD_OPTION_LISTEN_SOCKET, listener.descriptor,
      MHD_OPTION_CONNECTION_LIMIT, library_limit, MHD_OPTION_CONNECTION_TIMEOUT,
      static_cast<unsigned>(settings_.idle_seconds), MHD_OPTION_NOTIFY_COMPLETED, HttpExchange::end, nullptr,
      MHD_OPTION_NOTIFY_CONNECTION, HttpExchange::track_connection, this, MHD_OPTION_END);
  if (daemon_ == nullptr) throw Error("cannot start the HTTP server on {}", url_);
}

HttpServer::~HttpServer() { MHD_stop_daemon(daemon_); }

}  // namespace infer_dist::frontend
