#include "dist/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <vector>

namespace infer_dist {
namespace {

using Suspects = std::vector<const RankHealth*>;

bool is_waiting(const Pulse& pulse) { return pulse.task == Task::peers || pulse.task == Task::device; }

Suspects those(std::span<const RankHealth> ranks, const std::function<bool(const RankHealth&)>& condition) {
  Suspects found;
  for (const RankHealth& rank : ranks) {
    if (!rank.done && condition(rank)) found.push_back(&rank);
  }
  return found;
}

std::string list_ranks(const Suspects& suspects) {
  constexpr size_t most = 8;
  std::string list;
  for (const RankHealth* suspect : std::span(suspects).first(std::min(most, suspects.size())))
    list += fmt::format("{}rank {} on {}", list.empty() ? "" : ", ", suspect->rank, suspect->host);
  return suspects.size() > most ? fmt::format("{} and {} more", list, suspects.size() - most) : list;
}

std::string describe_silence(std::span<const RankHealth> ranks, const Suspects& silent) {
  const RankHealth& judge = ranks.front();
  const double seconds = silent.front()->silent.count();
  std::set<std::string> hosts;
  for (const RankHealth* suspect : silent) hosts.insert(suspect->host);
  const bool here = hosts.erase(judge.host) > 0;
  const Suspects afar = those(ranks, [&](const RankHealth& rank) { return rank.host != judge.host; });
  if (hosts.size() > 1 && silent == afar) {
    return fmt::format("{} has been cut off from all other hosts for {:.1f} s", list_ranks({&judge}),
                       seconds);
  }
  return fmt::format(
      "{} gave no sign of life for {:.1f} s: the process is stopped{}", list_ranks(silent), seconds,
      here && hosts.empty() ? "" : ", or its host or the link from " + judge.host + " is down");
}

}  // namespace

std::optional<std::string> find_fault(std::span<const RankHealth> ranks, Seconds limit, bool whole_job) {
  if (const Suspects dead = those(ranks, &RankHealth::dead); !dead.empty())
    return list_ranks(dead) + " died: it crashed or was killed, as happens when the host's memory runs out";

  const auto silent = [&](Seconds time) {
    return those(ranks, [&](const RankHealth& rank) { return rank.silent >= time; });
  };
  const auto stalled = [&](Seconds time) {
    return those(ranks,
                 [&](const RankHealth& rank) { return !is_waiting(rank.pulse) && rank.pulse.still >= time; });
  };
  const auto waiting = [&](Task task, Seconds Pulse::* measure, Seconds time) {
    return those(ranks, [&](const RankHealth& rank) {
      return rank.pulse.task == task && rank.pulse.*measure >= time;
    });
  };
  // A wait may be long because another rank is slow. But once all run steps, none keeps a GPU waiting.
  const bool stepping =
      whole_job && those(ranks, [](const auto& rank) { return !rank.pulse.stepping; }).empty();
  const bool overdue = stepping && !(waiting(Task::device, &Pulse::still, limit).empty() &&
                                     waiting(Task::peers, &Pulse::asleep, limit).empty());
  const bool deadlocked =
      whole_job && those(ranks, [&](const auto& rank) { return rank.pulse.still < limit; }).empty();
  if (silent(limit).empty() && stalled(limit).empty() && !overdue && !deadlocked) return std::nullopt;

  // Those who wait may have begun to a little before the culprit stopped.
  const Seconds suspicious = limit / 2;
  if (const Suspects found = silent(suspicious); !found.empty()) return describe_silence(ranks, found);
  const Suspects on_gpu = waiting(Task::device, &Pulse::still, suspicious);
  Suspects stuck = stalled(suspicious);
  if (stuck.empty()) stuck = waiting(Task::peers, &Pulse::asleep, suspicious);
  if (stuck.empty()) {
    // Unless CUDA lets all of them sleep.
    stuck = waiting(Task::device, &Pulse::asleep, suspicious);
    if (stuck == on_gpu) stuck.clear();
  }
  if (!stuck.empty()) {
    return fmt::format("{} stalled: the process is alive, but made no progress for {:.1f} s",
                       list_ranks(stuck), stuck.front()->pulse.still.count());
  }
  if (!on_gpu.empty()) {
    return fmt::format("{} waited for the GPU for {:.1f} s: a GPU hangs, or a link that NCCL uses is down",
                       list_ranks(on_gpu), on_gpu.front()->pulse.still.count());
  }
  return fmt::format("{} waited for each other for {:.1f} s: a link that MPI or NCCL uses is down",
                     list_ranks(waiting(Task::peers, &Pulse::still, suspicious)), limit.count());
}

}  // namespace infer_dist
