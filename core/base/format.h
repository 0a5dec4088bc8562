#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace infer_dist {

// A size in binary units, such as "1.50 GiB".
std::string format_bytes(int64_t bytes);

// `text` in quotes, fit for one line of a log: quotes and control characters are escaped, and
// a long text is cut.
std::string quote(std::string_view text);

}  // namespace infer_dist
