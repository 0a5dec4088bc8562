#include "dist/heartbeat_channel.h"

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

namespace infer_dist::dist {
namespace {

// Connecting times out after about ten seconds. That time is counted in polling rounds, and not by the clock,
// so that a job which is suspended meanwhile does not time out.
constexpr int connecting_rounds = 2000;
constexpr int round_milliseconds = 5;

// Where rank 0 listens, which it broadcasts over MPI. The port and the addresses are in network byte order.
struct ListenerInfo {
  uint64_t secret = 0;  // a random number that tells the job's ranks from anything else that connects
  uint32_t port = 0;
  std::array<in_addr_t, 31> addresses{};  // a zero ends the list
};

// The first message in each direction. Rank 0 answers with the secret's bitwise complement.
struct Handshake {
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
  const int on = 1;  // accepted connections inherit TCP_NODELAY from the listener
  check_socket_call(setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  return made;
}

// Equal for ranks that can reach each other over loopback: those on one host and in one network namespace.
std::string network_name() {
  std::error_code error;
  return host_name() + " " + std::filesystem::read_symlink("/proc/self/ns/net", error).string();
}

std::vector<in_addr_t> external_addresses() {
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

Descriptor listen_for_ranks(int ranks, bool one_network, ListenerInfo& info) {
  // The usual soft limit on open files is too low for a thousand ranks. If raising it fails, `accept` reports
  // that later.
  allow_descriptors(ranks);
  Descriptor listener = make_socket();
  sockaddr_in endpoint{.sin_family = AF_INET,
                       .sin_addr = {htonl(one_network ? INADDR_LOOPBACK : INADDR_ANY)}};
  socklen_t length = sizeof endpoint;
  check_socket_call(bind(listener.get(), reinterpret_cast<sockaddr*>(&endpoint), length), "bind");
  check_socket_call(listen(listener.get(), SOMAXCONN), "listen");
  check_socket_call(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&endpoint), &length),
                    "getsockname");
  std::random_device random;
  info = {uint64_t{random()} << 32 | random(), endpoint.sin_port};
  const std::vector<in_addr_t> addresses = external_addresses();
  std::copy_n(addresses.begin(), std::min(addresses.size(), info.addresses.size()), info.addresses.begin());
  return listener;
}

// Runs on rank 0. A rank that never connects is no error here, because that rank reports it itself.
std::vector<HeartbeatChannel> accept_ranks(const Descriptor& listener, int ranks, uint64_t secret) {
  std::vector<HeartbeatChannel> channels(ranks - 1);
  std::vector<HeartbeatChannel> pending;
  int missing = ranks - 1;
  for (int round = 0; round < connecting_rounds && missing > 0; ++round) {
    poll(nullptr, 0, round_milliseconds);
    for (int client = 0;
         (client = accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
      pending.emplace_back(Descriptor(client));
    if (errno == EMFILE || errno == ENFILE) check_socket_call(-1, "accept");
    for (HeartbeatChannel& client : pending) {
      Handshake handshake;
      if (!client.receive(handshake)) continue;
      HeartbeatChannel channel = std::exchange(client, HeartbeatChannel());
      if (handshake.secret != secret || handshake.rank < 1 || handshake.rank >= ranks) continue;
      if (channels[handshake.rank - 1].descriptor() >= 0)
        continue;  // it has connected through another address
      channel.send(Handshake{~secret, 0});
      channels[handshake.rank - 1] = std::move(channel);
      --missing;
    }
    std::erase_if(pending,
                  [](const HeartbeatChannel& client) { return client.descriptor() < 0 || client.closed(); });
  }
  return channels;
}

// Tries all of rank 0's addresses at once, since some may be unreachable from this host.
HeartbeatChannel connect_to_first_rank(const ListenerInfo& info, int rank, bool same_network) {
  std::vector<in_addr_t> addresses = {htonl(INADDR_LOOPBACK)};
  if (!same_network) {
    // Skip the addresses that this host has too, since they would lead back to this host. A container bridge,
    // for example, has the same address on every host.
    const std::vector<in_addr_t> own = external_addresses();
    addresses.assign(info.addresses.begin(), std::ranges::find(info.addresses, 0U));
    std::erase_if(addresses, [&](in_addr_t address) { return std::ranges::count(own, address) > 0; });
  }
  std::vector<HeartbeatChannel> attempts;
  for (const in_addr_t address : addresses) {
    Descriptor attempt = make_socket();
    const sockaddr_in endpoint{AF_INET, static_cast<in_port_t>(info.port), {address}};
    if (connect(attempt.get(), reinterpret_cast<const sockaddr*>(&endpoint), sizeof endpoint) == 0 ||
        errno == EINPROGRESS)
      attempts.emplace_back(std::move(attempt)).send(Handshake{info.secret, rank});
  }
  for (int round = 0; round < connecting_rounds && !attempts.empty(); ++round) {
    poll(nullptr, 0, round_milliseconds);
    for (HeartbeatChannel& attempt : attempts) {
      Handshake answer;
      if (attempt.receive(answer) && answer.secret == ~info.secret) return std::move(attempt);
    }
    std::erase_if(attempts, [](const HeartbeatChannel& attempt) { return attempt.closed(); });
  }
  throw Error("no IPv4 address of rank 0 answers on TCP port {}", ntohs(info.port));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

// Bytes that the socket does not take now are sent by a later call. Errors are left for `receive_bytes` to
// find.
void HeartbeatChannel::send_bytes(const void* bytes, size_t count) {
  if (count > 0) unsent_.append(static_cast<const char*>(bytes), count);
  if (unsent_.empty()) return;
  const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (sent > 0) unsent_.erase(0, sent);
}

bool HeartbeatChannel::receive_bytes(void* bytes, size_t count) {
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

std::vector<HeartbeatChannel> connect_heartbeat_channels(Communicator& world) {
  const std::vector<std::string> networks = gather_texts(world, network_name());
  ListenerInfo info;
  Descriptor listener;
  run_on_first(world, [&] {
    const bool one_network = std::ranges::count(networks, networks[0]) == world.size();
    listener = listen_for_ranks(world.size(), one_network, info);
  });
  world.broadcast(&info, sizeof info, DType::uint8, 0);
  std::vector<HeartbeatChannel> channels;
  run_together(world, [&] {
    if (world.rank() == 0) {
      channels = accept_ranks(listener, world.size(), info.secret);
    } else {
      channels.push_back(connect_to_first_rank(info, world.rank(), networks[world.rank()] == networks[0]));
    }
  });
  return channels;
}

}  // namespace infer_dist::dist
