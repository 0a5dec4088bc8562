#include "dist/lifeline.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include "core/base/file.h"
#include "dist/agreement.h"
#include "dist/world.h"

namespace infer_dist {
namespace {

// Connecting may take ten seconds, counted in rounds so that a suspended job does not use them up.
constexpr int connecting_rounds = 2000;
constexpr int round_milliseconds = 5;

// Where the first rank listens. Numbers are in the network's byte order.
struct Invitation {
  uint64_t secret = 0;  // tells the job's ranks from whatever else connects
  uint32_t port = 0;
  std::array<in_addr_t, 31> addresses{};  // up to the first zero
};

// A rank's first message, and the first rank's answer, which has the complement of the secret.
struct Greeting {
  uint64_t secret = 0;
  int64_t rank = 0;
};

int check_socket_call(int result, const char* call) {
  if (result < 0) throw Error("{} failed: {}", call, std::generic_category().message(errno));
  return result;
}

Descriptor make_socket() {
  Descriptor made(
      check_socket_call(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"));
  const int on = 1;  // accepted connections inherit it
  check_socket_call(setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  return made;
}

// Equal for ranks that have the same loopback interface.
std::string network_name() {
  std::error_code error;
  return host_name() + " " + std::filesystem::read_symlink("/proc/self/ns/net", error).string();
}

std::vector<in_addr_t> outward_addresses() {
  ifaddrs* first = nullptr;
  check_socket_call(getifaddrs(&first), "getifaddrs");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<in_addr_t> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if ((entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
      addresses.push_back(reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr);
  }
  return addresses;
}

Descriptor listen_for_ranks(int ranks, bool one_network, Invitation& invitation) {
  // The usual soft limit on open files would not do for a thousand ranks. If this fails, `accept` says so.
  allow_descriptors(ranks);
  Descriptor listener = make_socket();
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(one_network ? INADDR_LOOPBACK : INADDR_ANY)}};
  socklen_t length = sizeof place;
  check_socket_call(bind(listener.get(), reinterpret_cast<sockaddr*>(&place), length), "bind");
  check_socket_call(listen(listener.get(), SOMAXCONN), "listen");
  check_socket_call(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&place), &length), "getsockname");
  std::random_device random;
  invitation = {uint64_t{random()} << 32 | random(), place.sin_port};
  const std::vector<in_addr_t> addresses = outward_addresses();
  std::copy_n(addresses.begin(), std::min(addresses.size(), invitation.addresses.size()),
              invitation.addresses.begin());
  return listener;
}

// A rank that does not come reports that itself.
std::vector<Lifeline> admit_ranks(const Descriptor& listener, int ranks, uint64_t secret) {
  std::vector<Lifeline> lines(ranks - 1);
  std::vector<Lifeline> callers;
  int missing = ranks - 1;
  for (int round = 0; round < connecting_rounds && missing > 0; ++round) {
    poll(nullptr, 0, round_milliseconds);
    for (int caller = 0;
         (caller = accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
      callers.emplace_back(Descriptor(caller));
    if (errno == EMFILE || errno == ENFILE) check_socket_call(-1, "accept");
    for (Lifeline& caller : callers) {
      Greeting greeting;
      if (!caller.receive(greeting)) continue;
      Lifeline line = std::exchange(caller, Lifeline());
      if (greeting.secret != secret || greeting.rank < 1 || greeting.rank >= ranks) continue;
      if (lines[greeting.rank - 1].descriptor() >= 0) continue;  // it came by another network already
      line.send(Greeting{~secret, 0});
      lines[greeting.rank - 1] = std::move(line);
      --missing;
    }
    std::erase_if(callers, [](const Lifeline& caller) { return caller.descriptor() < 0 || caller.closed(); });
  }
  return lines;
}

// Tries all of the first rank's addresses at once, since some may lead nowhere from here.
Lifeline call_first_rank(const Invitation& invitation, int rank, bool same_network) {
  std::vector<in_addr_t> addresses = {htonl(INADDR_LOOPBACK)};
  if (!same_network) {
    // Bridges for containers have the same address on every host.
    const std::vector<in_addr_t> own = outward_addresses();
    addresses.assign(invitation.addresses.begin(), std::ranges::find(invitation.addresses, 0U));
    std::erase_if(addresses, [&](in_addr_t address) { return std::ranges::count(own, address) > 0; });
  }
  std::vector<Lifeline> attempts;
  for (const in_addr_t address : addresses) {
    Descriptor attempt = make_socket();
    const sockaddr_in place{AF_INET, static_cast<in_port_t>(invitation.port), {address}};
    if (connect(attempt.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0 ||
        errno == EINPROGRESS)
      attempts.emplace_back(std::move(attempt)).send(Greeting{invitation.secret, rank});
  }
  for (int round = 0; round < connecting_rounds && !attempts.empty(); ++round) {
    poll(nullptr, 0, round_milliseconds);
    for (Lifeline& attempt : attempts) {
      Greeting answer;
      if (attempt.receive(answer) && answer.secret == ~invitation.secret) return std::move(attempt);
    }
    std::erase_if(attempts, [](const Lifeline& attempt) { return attempt.closed(); });
  }
  throw Error("no IPv4 address of rank 0 answers on TCP port {}", ntohs(invitation.port));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

// What the socket does not take now goes with a later call. A broken line shows when it is read.
void Lifeline::send_bytes(const void* bytes, size_t count) {
  if (count > 0) unsent_.append(static_cast<const char*>(bytes), count);
  if (unsent_.empty()) return;
  const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (sent > 0) unsent_.erase(0, sent);
}

bool Lifeline::receive_bytes(void* bytes, size_t count) {
  send_bytes(nullptr, 0);
  while (received_.size() < count && !closed_) {
    std::array<char, 512> chunk{};
    const ssize_t got = recv(socket_.get(), chunk.data(), chunk.size(), 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (got > 0) received_.append(chunk.data(), got);
    closed_ = got <= 0;
  }
  if (received_.size() < count) return false;
  std::memcpy(bytes, received_.data(), count);
  received_.erase(0, count);
  return true;
}

std::vector<Lifeline> connect_lifelines(Communicator& world) {
  const std::vector<std::string> networks = gather_texts(world, network_name());
  Invitation invitation;
  Descriptor listener;
  run_on_first(world, [&] {
    const bool one_network = std::ranges::count(networks, networks[0]) == world.size();
    listener = listen_for_ranks(world.size(), one_network, invitation);
  });
  world.broadcast(&invitation, sizeof invitation, DType::uint8, 0);
  std::vector<Lifeline> lines;
  run_together(world, [&] {
    if (world.rank() == 0) {
      lines = admit_ranks(listener, world.size(), invitation.secret);
    } else {
      lines.push_back(call_first_rank(invitation, world.rank(), networks[world.rank()] == networks[0]));
    }
  });
  return lines;
}

}  // namespace infer_dist
