#include "engine/route/router.h"

#include <future>

#include "tests/engine/hand_made_model.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist::engine {
namespace {

// The test itself acts as the two replicas.
class RouterTest : public testing::Test {
 protected:
  RouterMessage message_to(int replica) {
    return deserialize_router_message(group[replica]->poll(0).value());
  }
  void report(int replica, const ReplicaReport& report) { group[replica]->post(serialize(report), 0); }

  std::vector<std::unique_ptr<dist::HostGroup>> group = dist::make_thread_group(3);
  Router router{{{group[0].get(), 1}, {group[0].get(), 2}}, {}, {100, 3}, nullptr};
};

TEST_F(RouterTest, RoutesOnlyToReplicasWithRoom) {
  SequenceId id = 0;
  while (router.wants_more()) router.submit(id++, {{1}, 1});
  EXPECT_EQ(id, 6);
  report(2, {.room = {100, 3}});  // from before the message
  router.poll();
  EXPECT_FALSE(router.wants_more());
  EXPECT_EQ(message_to(1).additions.size(), 3);
  EXPECT_EQ(message_to(2).additions.size(), 3);

  // Each prompt counts as 40 tokens.
  report(2, {.messages_taken = 1, .room = {70, 3}, .uncached_share = 0.1});
  router.poll();
  while (router.wants_more()) router.submit(id++, {std::vector<int32_t>(400), 1});
  report(2, {});
  router.poll();
  EXPECT_EQ(message_to(2).additions.size(), 2);
  EXPECT_FALSE(group[1]->poll(0));
}

TEST_F(RouterTest, SequencesThatShareTokensStayOnOneReplica) {
  for (SequenceId id = 0; id < 5; ++id)
    router.submit(id, {.prompt = {1, 2}, .max_tokens = 1, .shared_tokens = id % 3 == 0 ? 0 : 1});
  report(1, {});
  router.poll();
  EXPECT_EQ(message_to(1).additions.size(), 3);
  EXPECT_EQ(message_to(2).additions.size(), 2);
}

TEST_F(RouterTest, ALateUpdateOfACancelledSequenceDoesNotReachItsSuccessor) {
  router.submit(7, {{1}, 5});
  router.cancel(7);
  const RouterMessage first = message_to(1);
  EXPECT_EQ(first.cancellations, std::vector{first.additions.at(0).id});
  router.submit(7, {{2}, 5});
  report(1, {{{.id = first.additions[0].id, .finish = FinishReason::length}}});
  EXPECT_TRUE(router.poll().empty());
  EXPECT_FALSE(router.idle());
  report(1, {{{.id = message_to(1).additions.at(0).id, .finish = FinishReason::length}}});
  EXPECT_EQ(router.poll().at(0).id, 7);
  EXPECT_TRUE(router.idle());
}

// The slow one does not return from its first step until the other has done nearly all the work.
TEST(Replicas, ASlowOneDoesNotHoldUpTheOther) {
  const TestModel model = HandMadeModel(2, 1, {0}).model();
  for (const int slow : {0, 1}) {
    std::promise<void> nearly_done;
    const std::shared_future<void> released = nearly_done.get_future();
    on_thread_ranks(2, [&](dist::HostGroup& world) {
      dist::Mesh mesh(world, {1, 1, 2}, std::vector<std::string>(2));
      RigRank rank(model, {.plan = {.max_sequences = 2}}, *mesh.tensor);
      if (world.rank() == slow) rank.executor().watch([&](const Step&) { released.wait(); });
      drive_mesh(rank.executor(), mesh, [&](Generator& generator) {
        constexpr SequenceId total = 100;
        constexpr SequenceId queue = 4;
        for (SequenceId added = 0, finished = 0; finished < total;) {
          for (; added < total && generator.wants_more(); ++added) generator.submit(added, {{1, 2}, 1});
          for (size_t count = generator.poll().size(); count > 0; --count) {
            if (++finished == total - queue) nearly_done.set_value();
          }
        }
        EXPECT_TRUE(generator.idle());
      });
    });
  }
}

}  // namespace
}  // namespace infer_dist::engine
