#include "core/base/format.h"

#include <fmt/core.h>

#include <array>

namespace infer_dist {

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return fmt::format("{:.2f} {}", value, units[unit]);
}

std::string quote(std::string_view text) {
  size_t length = std::min<size_t>(text.size(), 200);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  std::string result = "\"";
  for (const char letter : text.substr(0, length)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
      continue;
    }
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + (length < text.size() ? "\"..." : "\"");
}

}  // namespace infer_dist
