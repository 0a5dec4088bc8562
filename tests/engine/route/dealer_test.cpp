#include "engine/route/dealer.h"

#include <future>

#include "engine/route/serve.h"
#include "tests/engine/hand_made_model.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist {
namespace {

// The test plays the two replicas.
class DealerTest : public testing::Test {
 protected:
  Order order_to(int replica) { return deserialize_order(group[replica]->poll(0).value()); }
  void report(int replica, const Report& report) { group[replica]->post(serialize(report), 0); }

  std::vector<std::unique_ptr<HostGroup>> group = make_thread_group(3);
  Dealer dealer{{{group[0].get(), 1}, {group[0].get(), 2}}, {}, {100, 3}, nullptr};
};

TEST_F(DealerTest, DealsOnlyToReplicasWithRoom) {
  SequenceId id = 0;
  while (dealer.wants_more()) dealer.add(id++, {{1}, 1});
  EXPECT_EQ(id, 6);
  report(2, {.room = {100, 3}});  // from before the order
  dealer.step();
  EXPECT_FALSE(dealer.wants_more());
  EXPECT_EQ(order_to(1).additions.size(), 3);
  EXPECT_EQ(order_to(2).additions.size(), 3);

  // Each prompt counts as 40 tokens.
  report(2, {.orders_taken = 1, .room = {70, 3}, .uncached_share = 0.1});
  dealer.step();
  while (dealer.wants_more()) dealer.add(id++, {std::vector<int32_t>(400), 1});
  report(2, {});
  dealer.step();
  EXPECT_EQ(order_to(2).additions.size(), 2);
  EXPECT_FALSE(group[1]->poll(0));
}

TEST_F(DealerTest, ALateUpdateOfACancelledSequenceDoesNotReachItsSuccessor) {
  dealer.add(7, {{1}, 5});
  dealer.cancel(7);
  const Order first = order_to(1);
  EXPECT_EQ(first.cancellations, std::vector{first.additions.at(0).id});
  dealer.add(7, {{2}, 5});
  report(1, {{{.id = first.additions[0].id, .finish = FinishReason::length}}});
  EXPECT_TRUE(dealer.step().empty());
  EXPECT_FALSE(dealer.idle());
  report(1, {{{.id = order_to(1).additions.at(0).id, .finish = FinishReason::length}}});
  EXPECT_EQ(dealer.step().at(0).id, 7);
  EXPECT_TRUE(dealer.idle());
}

// The slow one does not return from its first step until the other has done nearly all the work.
TEST(Replicas, ASlowOneDoesNotHoldUpTheOther) {
  const TestModel model = HandMadeModel(2, 1, {0}).model();
  for (const int slow : {0, 1}) {
    std::promise<void> nearly_done;
    const std::shared_future<void> released = nearly_done.get_future();
    on_thread_ranks(2, [&](HostGroup& world) {
      Mesh mesh(world, {1, 1, 2}, std::vector<std::string>(2));
      RigRank rank(model, {.plan = {.max_sequences = 2}}, *mesh.tensor);
      if (world.rank() == slow) rank.executor().watch([&](const Step&) { released.wait(); });
      serve(rank.executor(), mesh, [&](Generator& generator) {
        constexpr SequenceId total = 100;
        constexpr SequenceId queue = 4;
        for (SequenceId added = 0, finished = 0; finished < total;) {
          for (; added < total && generator.wants_more(); ++added) generator.add(added, {{1, 2}, 1});
          for (size_t count = generator.step().size(); count > 0; --count) {
            if (++finished == total - queue) nearly_done.set_value();
          }
        }
        EXPECT_TRUE(generator.idle());
      });
    });
  }
}

}  // namespace
}  // namespace infer_dist
