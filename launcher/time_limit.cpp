#include "launcher/time_limit.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <vector>

#include "core/base/error.h"
#include "core/base/format.h"

namespace infer_dist::launcher {

std::optional<std::chrono::seconds> parse_time_limit(std::string_view text) {
  if (text == "UNLIMITED" || text == "INFINITE") return std::nullopt;
  const auto refusal = [&] {
    return InputError("--time-limit must be M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, as for sbatch, not {}",
                      quote(text));
  };
  const size_t dash = text.find('-');
  const bool has_days = dash != std::string_view::npos;
  std::vector<uint32_t> numbers;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = has_days && begin == 0 ? dash : std::min(text.find(':', begin), text.size());
    const auto [last, error] =
        std::from_chars(text.data() + begin, text.data() + end, numbers.emplace_back());
    if (error != std::errc() || last != text.data() + end) throw refusal();
    begin = end + 1;
  }
  if (numbers.size() > (has_days ? 4 : 3)) throw refusal();

  constexpr std::array<int64_t, 4> units = {86400, 3600, 60, 1};
  // The first number is days with a dash, hours in H:M:S, and otherwise minutes.
  size_t unit = has_days ? 0 : numbers.size() == 3 ? 1 : 2;
  int64_t seconds = 0;
  for (const uint32_t number : numbers) seconds += number * units.at(unit++);
  if (seconds == 0) return std::nullopt;
  return std::chrono::seconds(seconds);
}

}  // namespace infer_dist::launcher
