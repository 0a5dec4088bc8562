#pragma once

#include <cstdint>
#include <string>

// Opens the server's listening socket.

namespace infer_dist::frontend {

struct Listener {
  int descriptor = -1;  // the caller must close it
  std::string url;
};

// Listens on the first of the host's addresses that can be bound, or throws InputError. `loopback_only`, for
// a server without an API key, rejects any other address.
Listener listen_on(const std::string& host, int32_t port, bool loopback_only);

}  // namespace infer_dist::frontend
