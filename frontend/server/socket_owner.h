#pragma once

#include <sys/types.h>

#include <optional>

// Who owns a TCP socket of this host, as the kernel says through sock_diag(7).

namespace infer_dist {

// The user at the other end of a connection. Nothing if that end is on another host or has been closed.
std::optional<uid_t> peer_user(int socket);

// Asks about our own listening socket, to learn whether this kernel answers such questions.
bool kernel_names_socket_owners(int listener);

}  // namespace infer_dist
