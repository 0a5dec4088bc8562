#pragma once

#include <cstdint>
#include <string>

namespace infer_dist {

struct Listener {
  int descriptor = -1;  // the caller's to close
  std::string url;
};

// On the first of the host's addresses that can be had. If none can, the InputError says why.
// `loopback_only` is for a server without a key, and refuses any other address.
Listener listen_on(const std::string& host, int32_t port, bool loopback_only);

}  // namespace infer_dist
