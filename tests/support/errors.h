#pragma once

#include <gmock/gmock.h>

#include <string>

#include "core/base/error.h"

namespace infer_dist {

// Matches a callable that throws `Kind` with every one of `parts` in its message.
template <typename Kind = Error, typename... Parts>
auto throws_naming(const Parts&... parts) {
  return testing::ThrowsMessage<Kind>(testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

}  // namespace infer_dist
