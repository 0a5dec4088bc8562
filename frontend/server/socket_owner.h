#pragma once

#include <sys/types.h>

#include <optional>

// Asks the Linux kernel, through sock_diag(7), which user owns a local TCP socket. A server without an API
// key uses this to admit only its own user.

namespace infer_dist::frontend {

// The user at the other end of a connection. Returns nullopt if that end is on another host or has been
// closed.
std::optional<uid_t> peer_user(int socket);

// Whether this kernel supports the query, which is tested on our own listening socket.
bool kernel_names_socket_owners(int listener);

}  // namespace infer_dist::frontend
