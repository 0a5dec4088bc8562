#include "dist/failure_detector.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <vector>

namespace infer_dist::dist {
namespace {

using Suspects = std::vector<const RankHealth*>;

bool is_waiting(const Heartbeat& heartbeat) {
  return heartbeat.kind == ActivityKind::peers || heartbeat.kind == ActivityKind::device;
}

Suspects ranks_where(std::span<const RankHealth> ranks,
                     const std::function<bool(const RankHealth&)>& condition) {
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
  const RankHealth& observer = ranks.front();
  const double seconds = silent.front()->silent.count();
  std::set<std::string> hosts;
  for (const RankHealth* suspect : silent) hosts.insert(suspect->host);
  const bool here = hosts.erase(observer.host) > 0;
  const Suspects remote =
      ranks_where(ranks, [&](const RankHealth& rank) { return rank.host != observer.host; });
  if (hosts.size() > 1 && silent == remote) {
    return fmt::format("{} has been cut off from all other hosts for {:.1f} s", list_ranks({&observer}),
                       seconds);
  }
  return fmt::format(
      "{} gave no sign of life for {:.1f} s: the process is stopped{}", list_ranks(silent), seconds,
      here && hosts.empty() ? "" : ", or its host or the link from " + observer.host + " is down");
}

}  // namespace

std::optional<std::string> find_fault(std::span<const RankHealth> ranks, Seconds limit, bool whole_job) {
  if (const Suspects dead = ranks_where(ranks, &RankHealth::dead); !dead.empty())
    return list_ranks(dead) + " died: it crashed or was killed, as happens when the host's memory runs out";

  const auto silent = [&](Seconds time) {
    return ranks_where(ranks, [&](const RankHealth& rank) { return rank.silent >= time; });
  };
  const auto stalled = [&](Seconds time) {
    return ranks_where(ranks, [&](const RankHealth& rank) {
      return !is_waiting(rank.heartbeat) && rank.heartbeat.since_progress >= time;
    });
  };
  const auto waiting = [&](ActivityKind kind, Seconds Heartbeat::* measure, Seconds time) {
    return ranks_where(ranks, [&](const RankHealth& rank) {
      return rank.heartbeat.kind == kind && rank.heartbeat.*measure >= time;
    });
  };
  // A long wait is no fault in itself, since another rank may just be slow to start. But once all ranks run
  // steps, a rank is overdue if it has spent `limit` in one GPU call, or has used no CPU time for `limit`
  // while it waits for other ranks. A healthy wait in MPI spins.
  const bool stepping =
      whole_job && ranks_where(ranks, [](const auto& rank) { return !rank.heartbeat.stepping; }).empty();
  const bool overdue =
      stepping && !(waiting(ActivityKind::device, &Heartbeat::since_progress, limit).empty() &&
                    waiting(ActivityKind::peers, &Heartbeat::since_running, limit).empty());
  const bool deadlocked = whole_job && ranks_where(ranks, [&](const auto& rank) {
                                         return rank.heartbeat.since_progress < limit;
                                       }).empty();
  if (silent(limit).empty() && stalled(limit).empty() && !overdue && !deadlocked) return std::nullopt;

  // The job must end, and what remains is to name the culprit. The search uses a lower limit, because the
  // other ranks may have begun to wait a little before the culprit stopped, and so reached `limit` first.
  const Seconds suspicious = limit / 2;
  if (const Suspects found = silent(suspicious); !found.empty()) return describe_silence(ranks, found);
  const Suspects on_gpu = waiting(ActivityKind::device, &Heartbeat::since_progress, suspicious);
  Suspects stuck = stalled(suspicious);
  if (stuck.empty()) stuck = waiting(ActivityKind::peers, &Heartbeat::since_running, suspicious);
  if (stuck.empty()) {
    // A healthy wait for the GPU spins, so a thread that uses no CPU time in a GPU call is stuck. But if
    // every rank that waits for the GPU sleeps, CUDA is probably set to blocking synchronisation, and
    // sleeping singles out no rank.
    stuck = waiting(ActivityKind::device, &Heartbeat::since_running, suspicious);
    if (stuck == on_gpu) stuck.clear();
  }
  if (!stuck.empty()) {
    return fmt::format("{} stalled: the process is alive, but made no progress for {:.1f} s",
                       list_ranks(stuck), stuck.front()->heartbeat.since_progress.count());
  }
  if (!on_gpu.empty()) {
    return fmt::format("{} waited for the GPU for {:.1f} s: a GPU hangs, or a link that NCCL uses is down",
                       list_ranks(on_gpu), on_gpu.front()->heartbeat.since_progress.count());
  }
  return fmt::format("{} waited for each other for {:.1f} s: a link that MPI or NCCL uses is down",
                     list_ranks(waiting(ActivityKind::peers, &Heartbeat::since_progress, suspicious)),
                     limit.count());
}

}  // namespace infer_dist::dist
