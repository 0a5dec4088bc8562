#include "dist/watchdog.h"

#include <array>
#include <future>
#include <random>

#include "dist/self_test.h"
#include "dist/thread_group.h"
#include "tests/support/errors.h"
#include "tests/support/mock_communicator.h"
#include "tests/support/thread_ranks.h"

// Faults in real jobs are tested in tests/end_to_end/cluster/test_watchdog.py.

namespace infer_dist::dist {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr Seconds fault_limit{10};

// `count` ranks in the same state, two on each host, all running steps.
std::vector<RankHealth> ranks_in(int count, ActivityKind kind, Seconds since_progress) {
  std::vector<RankHealth> ranks(count);
  for (int rank = 0; rank < count; ++rank)
    ranks[rank] = {rank, fmt::format("host{}", rank / 2), {kind, 1, since_progress}};
  return ranks;
}

std::string diagnosis_of(const std::vector<RankHealth>& ranks) {
  return find_fault(ranks, fault_limit, true).value_or("healthy");
}

TEST(FailureDetector, NamesTheCulpritWhateverTheOthersDo) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 1000; ++trial) {
    const int count = 2 + static_cast<int>(random() % 15);
    std::vector<RankHealth> ranks = ranks_in(count, ActivityKind::unmarked, {});
    for (RankHealth& rank : ranks) {
      if (random() % 4 == 0) continue;  // as in another replica
      rank.heartbeat = {random() % 2 == 0 ? ActivityKind::peers : ActivityKind::device, 1, fault_limit * 1.2};
    }
    RankHealth& culprit = ranks[random() % count];
    culprit.heartbeat = {ActivityKind::peers, 1, fault_limit};
    const size_t fault = random() % 4;
    if (fault == 0) culprit.dead = true;
    if (fault == 1) culprit.silent = fault_limit;
    if (fault == 2) culprit.heartbeat.kind = ActivityKind::unmarked;
    if (fault == 3) culprit.heartbeat.since_running = fault_limit;
    const std::array causes = {"died", "gave no sign", "stalled", "stalled"};
    ASSERT_THAT(diagnosis_of(ranks),
                StartsWith(fmt::format("rank {} on {} {}", culprit.rank, culprit.host, causes.at(fault))));
  }
}

TEST(FailureDetector, WaitingForASlowRankIsHealthy) {
  std::vector<RankHealth> ranks = ranks_in(4, ActivityKind::peers, 100 * fault_limit);
  ranks[2].heartbeat = {ActivityKind::kernel, 1};
  EXPECT_EQ(diagnosis_of(ranks), "healthy");
  // Rank 2 is still tuning, while another's GPU waits in the first collective.
  ranks[2].heartbeat = {ActivityKind::unmarked, 0};
  ranks[3].heartbeat.kind = ActivityKind::device;
  EXPECT_EQ(diagnosis_of(ranks), "healthy");
}

TEST(FailureDetector, AGpuThatHangsIsFoundWhileOtherReplicasGoOn) {
  std::vector<RankHealth> ranks = ranks_in(4, ActivityKind::device, {});
  ranks[3].heartbeat.since_progress = fault_limit;
  EXPECT_THAT(diagnosis_of(ranks), StartsWith("rank 3 on host1 waited for the GPU"));
}

TEST(FailureDetector, RanksThatAllWaitAreDeadlocked) {
  std::vector<RankHealth> ranks = ranks_in(12, ActivityKind::peers, fault_limit);
  EXPECT_THAT(diagnosis_of(ranks), HasSubstr("rank 7 on host3 and 4 more waited for each other"));
  EXPECT_EQ(find_fault(ranks, fault_limit, false), std::nullopt);
}

TEST(FailureDetector, TheFirstRankBlamesItselfWhenAllOtherHostsAreSilent) {
  std::vector<RankHealth> ranks = ranks_in(5, ActivityKind::peers, {});
  ranks[2].silent = ranks[3].silent = fault_limit;
  EXPECT_THAT(diagnosis_of(ranks), StartsWith("rank 2 on host1, rank 3 on host1 gave no sign"));
  ranks[4].silent = fault_limit;
  EXPECT_THAT(diagnosis_of(ranks), StartsWith("rank 0 on host0 has been cut off"));
}

// The time without progress that 20 samples, nominally a second apart, report for a main thread that spins.
Seconds stall_time_while_busy(ActivityKind kind, bool stepping) {
  Activity activity;
  activity.stepping = stepping;
  const ActivityScope scope(&activity, kind);
  ProgressMonitor monitor(activity, {});
  std::atomic<uint64_t> turns = 0;
  std::atomic<bool> done = false;
  Heartbeat heartbeat;
  std::thread watcher([&] {
    for (int look = 0; look < 20; ++look) {
      for (const uint64_t seen = turns; turns < seen + 10'000;) std::this_thread::yield();
      heartbeat = monitor.sample(Seconds(1));
    }
    done = true;
  });
  while (!done) ++turns;
  watcher.join();
  return heartbeat.since_progress;
}

TEST(ProgressMonitor, ComputingIsProgressInAKernelAndAtTheStart) {
  EXPECT_EQ(stall_time_while_busy(ActivityKind::kernel, true), Seconds(0));
  EXPECT_EQ(stall_time_while_busy(ActivityKind::unmarked, false), Seconds(0));
  EXPECT_EQ(stall_time_while_busy(ActivityKind::device, false), Seconds(19));
  EXPECT_EQ(stall_time_while_busy(ActivityKind::peers, false), Seconds(19));
}

TEST(ProgressMonitor, AStandInThatSleepsIsNotHiddenByABusyMainThread) {
  Activity activity;
  const ActivityScope waiting(&activity, ActivityKind::peers);
  ProgressMonitor monitor(activity, {});
  std::promise<void> watched;
  std::promise<void> released;
  std::thread stand_in([&] {
    const WatchedThreadScope scope(&activity);
    watched.set_value();
    released.get_future().wait();
  });
  watched.get_future().wait();
  // This thread runs between any two samples, so the loop ends only if its own clock is left out.
  while (monitor.sample(Seconds(1)).since_running < Seconds(3)) std::this_thread::yield();
  released.set_value();
  stand_in.join();
  monitor.sample(Seconds(1));
  EXPECT_EQ(monitor.sample(Seconds(1)).since_running, Seconds(0));
}

TEST(Watchdog, CarriesAStopRequestToTheFirstRank) {
  on_thread_ranks(3, [](Communicator& group) {
    Watchdog watchdog;
    watchdog.start(group, Seconds(600), {});
    EXPECT_FALSE(watchdog.stop_request().has_value());
    int32_t meeting = 0;
    group.broadcast(&meeting, 1, DType::int32, 0);
    if (group.rank() == 2) watchdog.request_stop(15);
    if (group.rank() == 0) {
      while (!watchdog.stop_request()) std::this_thread::sleep_for(Seconds(0.01));
      watchdog.request_stop(2);  // too late to count
      const StopRequest request = watchdog.stop_request().value_or(StopRequest());
      EXPECT_EQ(request.rank, 2);
      EXPECT_EQ(request.reason, 15);
      while (watchdog.stop_request_count() < 2) std::this_thread::sleep_for(Seconds(0.01));
      EXPECT_EQ(watchdog.stop_request_count(), 2);
    }
    watchdog.announce_leaving();
    group.broadcast(&meeting, 1, DType::int32, 0);
  });
}

TEST(CountdownDeathTest, EndsTheProcessUnlessItIsDestroyed) {
  static_cast<void>(Countdown(Seconds(600), "never said"));
  const auto outstay = [] {
    const Countdown countdown(Seconds(0.1), "too late");
    std::this_thread::sleep_for(Seconds(200));
  };
  EXPECT_EXIT(outstay(), testing::ExitedWithCode(1), "error: too late");
}

TEST(WatchdogDeathTest, ASingleRankEndsWhenItsKernelOrGpuHangs) {
  const auto hang_in = [](ActivityKind kind) {
    Watchdog watchdog;
    const std::unique_ptr<HostGroup> world = make_single_rank_world(&watchdog.activity());
    watchdog.start(*world, Seconds(0.4), {});
    const ActivityScope hanging(activity_of(*world), kind);
    std::this_thread::sleep_for(Seconds(200));
  };
  EXPECT_EXIT(hang_in(ActivityKind::kernel), testing::ExitedWithCode(1), "error: rank 0 on .* stalled");
  EXPECT_EXIT(hang_in(ActivityKind::device), testing::ExitedWithCode(1),
              "error: rank 0 on .* waited for the GPU");
}

TEST(SelfTest, FindsAWrongLastElementAndLeavesNobodyWaiting) {
  on_thread_ranks(3, [](Communicator& group) {
    if (group.rank() != 1) return self_test(group, "the others");
    testing::NiceMock<MockCommunicator> faulty(group);
    ON_CALL(faulty, all_gather)
        .WillByDefault([&](const void* input, void* output, int64_t count, DType dtype) {
          group.all_gather(input, output, count, dtype);
          if (count > 1000) static_cast<int32_t*>(output)[3 * count - 1] = 0;
        });
    EXPECT_THAT([&] { self_test(faulty, "a group"); }, throws_naming("a group", "all-gather gave 0"));
  });
}

}  // namespace
}  // namespace infer_dist::dist
