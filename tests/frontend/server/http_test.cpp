#include "frontend/server/http.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "core/base/error.h"
#include "frontend/server/socket_owner.h"

namespace infer_dist::frontend {
namespace {

using namespace std::chrono_literals;

// A connection to a server of this test, on the loopback interface.
class RawClient {
 public:
  explicit RawClient(uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw Error("cannot connect");
  }
  explicit RawClient(const HttpServer& server)
      : RawClient(static_cast<uint16_t>(std::stoi(server.url().substr(server.url().rfind(':') + 1)))) {}
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;
  ~RawClient() { close(socket_); }

  bool send_text(std::string_view text) const {
    return send(socket_, text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text);
  }

  // Reads through `ending`, or until the server closes the connection.
  std::string read_through(std::string_view ending) const {
    std::string text;
    for (char byte = 0; !text.ends_with(ending) && read(socket_, &byte, 1) == 1;) text += byte;
    return text;
  }

  bool is_served(std::string_view path) const {
    return send_text(fmt::format("GET {} HTTP/1.1\r\nHost: a\r\n\r\n", path)) &&
           read_through("done").ends_with("done");
  }

  bool is_dropped_within(std::chrono::milliseconds time) const {
    pollfd hangup{socket_, POLLRDHUP, 0};
    return poll(&hangup, 1, static_cast<int>(time.count())) > 0;
  }

  // Sends a byte ten times a second, for half a minute at most.
  bool is_dropped_while_trickling() const {
    for (int bytes = 0; bytes < 300; ++bytes) {
      if (!send_text("x") || is_dropped_within(100ms)) return true;
    }
    return false;
  }

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
};

class PathHandler final : public HttpHandler {
 public:
  std::optional<HttpResponse> check_headers(HttpRequest& request) override {
    request.authorized = request.path != "/stranger";
    return std::nullopt;
  }
  HttpResponse respond(HttpRequest& request) override {
    if (request.path != "/slow") return {.body = "done"};
    std::this_thread::sleep_for(1300ms);
    return {.stream = [done = false]() mutable {
      if (std::exchange(done, true)) return std::string();
      std::this_thread::sleep_for(1200ms);
      return std::string("late");
    }};
  }
};

HttpSettings impatient_settings() {
  return {
      .host = "127.0.0.1", .connections = 8, .body_bytes = 1 << 20, .request_seconds = 1, .idle_seconds = 1};
}

// The read in this test only ends because the server closes the connection once it is idle.
TEST(HttpServer, AClientThatWaitsForUsIsNotIdle) {
  PathHandler handler;
  const HttpServer server(impatient_settings(), handler);
  const RawClient client(server);
  ASSERT_TRUE(client.send_text("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n"));
  EXPECT_THAT(client.read_through("never"), testing::EndsWith("late\r\n0\r\n\r\n"));
}

TEST(HttpServer, TricklingDoesNotPutOffADeadline) {
  PathHandler handler;
  const HttpServer server(impatient_settings(), handler);
  const auto trickle_after = [&](bool served_before, std::string_view beginning) {
    return std::jthread([&server, served_before, beginning] {
      const RawClient client(server);
      EXPECT_TRUE(!served_before || client.is_served("/"));
      EXPECT_TRUE(client.send_text(beginning));
      EXPECT_TRUE(client.is_dropped_while_trickling()) << beginning;
    });
  };
  const std::jthread first_headers = trickle_after(false, "GET / HTTP/1.1\r\nX-First: ");
  const std::jthread later_headers = trickle_after(true, "GET / HTTP/1.1\r\nX-Later: ");
  const std::jthread body =
      trickle_after(false, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n");
}

TEST(HttpServer, ALargeBodyGetsMoreTime) {
  PathHandler handler;
  HttpSettings settings = impatient_settings();
  settings.idle_seconds = 120;
  const HttpServer server(settings, handler);
  const RawClient client(server);
  ASSERT_TRUE(client.send_text("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 900001\r\n\r\n" +
                               std::string(900000, 'x')));
  ASSERT_FALSE(client.is_dropped_within(1500ms));
  ASSERT_TRUE(client.send_text("x"));
  EXPECT_THAT(client.read_through("done"), testing::EndsWith("done"));
}

TEST(HttpServer, StrangersDisplaceOnlyEachOther) {
  PathHandler handler;
  const HttpServer server({.host = "127.0.0.1", .connections = 4, .request_seconds = 600}, handler);
  const RawClient regular(server);
  ASSERT_TRUE(regular.is_served("/"));
  std::deque<RawClient> strangers;
  for (int count = 0; count < 20; ++count) {
    const RawClient& stranger = strangers.emplace_back(server);
    ASSERT_TRUE(count % 2 == 0 || stranger.is_served("/stranger"));
  }
  EXPECT_TRUE(RawClient(server).is_served("/"));
  EXPECT_TRUE(regular.is_served("/"));
  for (int index = 0; index < 18; ++index) EXPECT_TRUE(strangers[index].is_dropped_within(30s)) << index;
  EXPECT_TRUE(strangers.back().is_served("/stranger"));
}

TEST(SocketOwner, AClosedPeerHasNoUser) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  ASSERT_TRUE(bind(listener, generic, size) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, generic, &size) == 0);
  EXPECT_TRUE(kernel_names_socket_owners(listener));
  std::optional<RawClient> client(std::in_place, ntohs(address.sin_port));
  const int accepted = accept(listener, nullptr, nullptr);
  EXPECT_EQ(peer_user(accepted), geteuid());
  client.reset();
  EXPECT_EQ(peer_user(accepted), std::nullopt);
  close(accepted);
  close(listener);
}

}  // namespace
}  // namespace infer_dist::frontend
