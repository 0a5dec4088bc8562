#include "frontend/server/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace infer_dist::frontend {
namespace {

// One end of a connection, in network byte order.
struct SocketEnd {
  uint8_t family = AF_UNSPEC;
  in_port_t port = 0;
  std::array<uint32_t, 4> address{};
};

// `get_name` is getsockname or getpeername.
std::optional<SocketEnd> socket_end(int socket, int (*get_name)(int, sockaddr*, socklen_t*)) {
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } name{};
  socklen_t size = sizeof name;
  if (get_name(socket, &name.any, &size) != 0) return std::nullopt;
  if (name.any.sa_family == AF_INET) return SocketEnd{AF_INET, name.v4.sin_port, {name.v4.sin_addr.s_addr}};
  SocketEnd end{AF_INET6, name.v6.sin6_port};
  std::memcpy(end.address.data(), &name.v6.sin6_addr, sizeof end.address);
  return end;
}

// The owner of the socket that is bound to `source` and connected to `destination`.
std::optional<uid_t> socket_owner(const SocketEnd& source, const SocketEnd& destination) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{};
  question.header.nlmsg_len = sizeof question;
  question.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = source.family;
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = question.body.id;
  id.idiag_sport = source.port;
  id.idiag_dport = destination.port;
  std::memcpy(id.idiag_src, source.address.data(), sizeof id.idiag_src);
  std::memcpy(id.idiag_dst, destination.address.data(), sizeof id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  // The buffer has room only for these two, so the attributes that follow in the reply are truncated.
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return std::nullopt;
  // The kernel queues its reply before `send` returns, so `recv` need not block.
  const bool answered = send(kernel, &question, sizeof question, 0) == ssize_t{sizeof question} &&
                        recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) == ssize_t{sizeof answer};
  close(kernel);
  if (!answered || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
  // Reject two misleading replies. If there is no such connection, the kernel describes a listener on that
  // port instead. And a socket that its process has closed has no inode, and may appear to be root's.
  if (answer.body.id.idiag_dport != destination.port || answer.body.idiag_inode == 0) return std::nullopt;
  return answer.body.idiag_uid;
}

}  // namespace

std::optional<uid_t> peer_user(int socket) {
  const std::optional<SocketEnd> ours = socket_end(socket, getsockname);
  const std::optional<SocketEnd> theirs = socket_end(socket, getpeername);
  return ours && theirs ? socket_owner(*theirs, *ours) : std::nullopt;
}

bool kernel_names_socket_owners(int listener) {
  const std::optional<SocketEnd> ours = socket_end(listener, getsockname);
  return ours && socket_owner(*ours, {}) == geteuid();
}

}  // namespace infer_dist::frontend
