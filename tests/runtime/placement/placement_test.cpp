#include "runtime/placement/placement.h"

#include "tests/support/errors.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist::runtime {
namespace {

using testing::ElementsAre;

GpuAssignment assign_unshared(const std::vector<RankSite>& sites,
                              DeviceChoice choice = DeviceChoice::automatic) {
  return assign_gpus(sites, choice, false);
}

TEST(AssignGpus, RanksTakeTheirNodesGpusInOrder) {
  const RankSite first{"n1", {"a", "b", "c"}};
  const RankSite second{"n2", {"d", "e"}};
  const GpuAssignment assignment = assign_unshared({first, second, first, second});
  EXPECT_THAT(assignment.ordinals, ElementsAre(0, 0, 1, 1));
  EXPECT_FALSE(assignment.hidden_peers);
}

TEST(AssignGpus, OneGpuForEachTaskIsDeviceZeroWithAWarning) {
  const GpuAssignment assignment = assign_unshared({{"n1", {"a"}}, {"n1", {"b"}}});
  EXPECT_THAT(assignment.ordinals, ElementsAre(0, 0));
  EXPECT_TRUE(assignment.hidden_peers);
}

TEST(AssignGpus, GoesByUuidAndNotByOrdinal) {
  EXPECT_THAT(assign_unshared({{"n1", {"a", "b"}}, {"n1", {"b", "a"}}}).ordinals, ElementsAre(0, 0));
  EXPECT_THAT(assign_unshared({{"n1", {"a", "b"}}, {"n1", {"a"}}}).ordinals, ElementsAre(1, 0));
}

TEST(AssignGpus, SharesOnlyWhenAskedAndThenEvenly) {
  const std::vector<RankSite> sites(4, {"n1", {"a", "b"}});
  EXPECT_THAT([&] { assign_unshared(sites); },
              throws_naming<InputError>("rank 2", "n1 runs 4 ranks", "sees 2 GPUs", "--share-gpu"));
  EXPECT_THAT(assign_gpus(sites, DeviceChoice::automatic, true).ordinals, ElementsAre(0, 1, 0, 1));
}

TEST(AssignGpus, FallsBackToTheCpuOnlyWhenNoRankHasAGpuOrABrokenDriver) {
  const RankSite with{"n1", {"a"}};
  const RankSite without{"n2", {}, "no driver"};
  const RankSite broken{"n3", {}, "the driver is too old", true};
  EXPECT_THAT(assign_unshared({without, without}).ordinals, testing::IsEmpty());
  EXPECT_THAT(assign_unshared({with, broken}, DeviceChoice::cpu).ordinals, testing::IsEmpty());
  EXPECT_THAT([&] { assign_unshared({without}, DeviceChoice::cuda); },
              throws_naming<InputError>("rank 0 on n2", "no driver"));
  EXPECT_THAT(([&] { assign_unshared({with, without}); }),
              throws_naming<InputError>("rank 1 on n2", "--device cpu"));
  EXPECT_THAT(([&] { assign_unshared({without, broken}); }),
              throws_naming<InputError>("rank 1 on n3", "too old"));
}

TEST(PlaceRank, CountsTheRanksOfTheNode) {
  on_thread_ranks(3, [](Communicator& group) {
    const Placement placement = place_rank(group, {.kind = DeviceChoice::cpu}, false);
    EXPECT_EQ(placement.node_rank, group.rank());
    EXPECT_EQ(placement.node_size, 3);
    EXPECT_TRUE(placement.single_host);
    EXPECT_FALSE(placement.gpu);
  });
}

}  // namespace
}  // namespace infer_dist::runtime
