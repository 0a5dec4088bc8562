#include "launcher/profile_table.h"

#include <algorithm>
#include <array>

#include "runtime/log.h"

namespace infer_dist::launcher {
namespace {

std::string describe_step(const engine::TypicalStep& typical, const engine::StepProfile& profile) {
  constexpr std::array kinds = {"prefill", "mixed", "decode", "verify"};
  const engine::Step& step = typical.step;
  int64_t context = 0;
  for (const StepSequence& sequence : step.sequences) context += sequence.start + sequence.token_count;
  return fmt::format("{} step, typical of {}: {}, {}, {}, mean context {}; {} at {}",
                     kinds.at(static_cast<size_t>(typical.kind)), typical.steps_of_kind,
                     runtime::count_of(std::ssize(step.sequences), "sequence"),
                     runtime::count_of(std::ssize(step.token_ids), "token"),
                     runtime::count_of(std::ssize(step.rows), "logit row"),
                     context / std::ssize(step.sequences), profile.replayed ? "replayed" : "launched",
                     runtime::count_of(profile.bucket.tokens, "token"));
}

// Formats amount / unit. Gives "-" for an amount of zero, or for a time below the clock's resolution.
std::string amount_over(int64_t amount, double unit, int decimals) {
  return amount > 0 && unit > 0 ? fmt::format("{:.{}f}", static_cast<double>(amount) / unit, decimals) : "-";
}

}  // namespace

std::string profile_table(const engine::TypicalStep& typical, const engine::StepProfile& profile) {
  engine::ProfileLine sum{.name = "sum"};
  size_t width = 0;
  for (const engine::ProfileLine& line : profile.lines) {
    sum.launches += line.launches;
    sum.seconds += line.seconds;
    sum.cost += line.cost;
    width = std::max(width, line.name.size());
  }
  const engine::ProfileLine whole{"whole step", 0, 1, profile.whole_seconds, sum.cost};
  width = std::max(width, whole.name.size());

  std::string table = "\n" + describe_step(typical, profile);
  const auto add_row = [&](std::string_view name, const std::array<std::string, 9>& cells) {
    table += fmt::format("\n{:{}}", name, width);
    for (const std::string& cell : cells) table += fmt::format(" {:>9}", cell);
  };
  const auto add_line = [&](const engine::ProfileLine& line) {
    const double microseconds = 1e6 * line.seconds;
    add_row(line.name,
            {amount_over(line.rows, 1, 0), std::to_string(line.launches),
             fmt::format("{:.1f}", microseconds / static_cast<double>(line.launches)),
             fmt::format("{:.1f}", microseconds), fmt::format("{:.1f}%", 100 * line.seconds / sum.seconds),
             amount_over(line.cost.bytes, 1e6, 2), amount_over(line.cost.bytes, 1e9 * line.seconds, 0),
             amount_over(line.cost.flops, 1e9, 2), amount_over(line.cost.flops, 1e12 * line.seconds, 2)});
  };
  add_row("op", {"rows", "launches", "us each", "us", "share", "MB", "GB/s", "GFLOP", "TFLOP/s"});
  std::ranges::for_each(profile.lines, add_line);
  add_line(sum);
  add_line(whole);
  return table;
}

}  // namespace infer_dist::launcher
