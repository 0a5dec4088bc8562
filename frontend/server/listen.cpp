#include "frontend/server/listen.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::frontend {
namespace {

bool is_loopback(const addrinfo& address) {
  if (address.ai_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr);
  const in_addr_t number = ntohl(reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr.s_addr);
  return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Returns false, with errno set, if a system call fails.
bool try_listening(const addrinfo& address, Listener& listener) {
  const int descriptor = listener.descriptor = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  auto* const name = reinterpret_cast<sockaddr*>(&bound);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(descriptor, address.ai_addr, address.ai_addrlen) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
      getsockname(descriptor, name, &size) != 0 ||
      getnameinfo(name, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return false;
  }
  const std::string number = host.data();
  listener.url =
      fmt::format("http://{}:{}", address.ai_family == AF_INET6 ? "[" + number + "]" : number, port.data());
  return true;
}

}  // namespace

Listener listen_on(const std::string& host, int32_t port, bool loopback_only) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found);
      status != 0)
    throw InputError("cannot find the address of --host {}: {}", quote(host), gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  int cause = 0;
  for (const addrinfo* address = found; address != nullptr && cause != EADDRINUSE;
       address = address->ai_next) {
    if (loopback_only && !is_loopback(*address)) {
      throw InputError(
          "other hosts can reach --host {}, so it needs a key in INFER_DIST_API_KEY, or --no-auth "
          "to let anyone in",
          quote(host));
    }
    Listener listener;
    if (try_listening(*address, listener)) return listener;
    cause = errno;
    if (listener.descriptor >= 0) close(listener.descriptor);
  }
  throw InputError("cannot listen on port {} of {}: {}", port, quote(host),
                   std::generic_category().message(cause));
}

}  // namespace infer_dist::frontend
