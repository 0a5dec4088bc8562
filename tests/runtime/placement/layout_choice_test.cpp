#include "runtime/placement/layout_choice.h"

#include <gmock/gmock.h>

#include "dist/thread_group.h"
#include "tests/support/test_target.h"

namespace infer_dist::runtime {
namespace {

// The model has four layers of four heads.
class LayoutChoice : public testing::Test {
 protected:
  // Just enough for `layout` to hold the whole context.
  JobMemory memory_for(const dist::Layout& layout, engine::PlanSettings settings = {}) const {
    static const TestTarget none;
    settings.max_tokens = settings.max_sequences = 1;
    const engine::LayoutMemory sized =
        engine::size_layout(model.spec, &model.weights(), settings, layout, none, 1 << 30);
    return {model, settings, none, sized.weight_bytes + sized.activation_bytes + sized.cache_bytes};
  }

  ModelFiles model = open_model(*dist::make_thread_group(1)[0], {.name = "examples/tiny-llama"});
  std::vector<std::string> two_nodes = {"a", "b", "a", "b"};
};

TEST_F(LayoutChoice, NodesAreReplicasUnlessTheModelNeedsStages) {
  EXPECT_EQ(engine::flags_of(layout_of_job({}, two_nodes, memory_for({2, 1, 1}))), "-tp 2 -pp 1 -dp 2");
  EXPECT_EQ(engine::flags_of(layout_of_job({}, two_nodes, memory_for({2, 2, 1}))), "-tp 2 -pp 2 -dp 1");
}

TEST_F(LayoutChoice, AReplicaMustHoldTheWholeContext) {
  model.spec.max_positions = 4096;
  JobMemory memory = memory_for({2, 1, 1});
  --memory.budget;
  EXPECT_EQ(engine::flags_of(layout_of_job({}, two_nodes, memory)), "-tp 2 -pp 2 -dp 1");
  memory.largest_cache = 1;
  EXPECT_EQ(engine::flags_of(layout_of_job({}, two_nodes, memory)), "-tp 4 -pp 1 -dp 1");
}

TEST_F(LayoutChoice, AdvisesTheSameRanksOrMoreOrNothing) {
  JobMemory memory = memory_for({2, 1, 1});
  EXPECT_EQ(advise_layout(two_nodes, memory), " On these ranks it would fit with -tp 2 -pp 1 -dp 2.");
  EXPECT_THAT(advise_layout(std::span(two_nodes).first(1), memory),
              testing::MatchesRegex(" On 2 ranks .* -tp 2 -pp 1 -dp 1."));
  memory.budget = 0;
  EXPECT_EQ(advise_layout(two_nodes, memory), "");
}

}  // namespace
}  // namespace infer_dist::runtime
