#pragma once

#include <cstdint>
#include <string>

namespace infer_dist {

struct Listener {
  int descriptor = -1;  // the caller's to close
  std::string url;
  bool is_local = false;
};

// On the first of the host's addresses that can be had. If none can, the InputError says why.
Listener listen_on(const std::string& host, int32_t port);

}  // namespace infer_dist
