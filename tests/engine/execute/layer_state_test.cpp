#include "tests/engine/hand_made_model.h"
#include "tests/support/errors.h"
#include "tests/support/test_target.h"

// Models whose layers declare different state, against HandMadeModel's own forward pass.

namespace infer_dist::engine {
namespace {

// The prompt is scored in chunks, and then continued from the cache.
void expect_own_forward_pass(const HandMadeModel& made, const RigSettings& settings) {
  SCOPED_TRACE(testing::Message() << settings.ranks << " ranks in " << settings.stages << " stages");
  std::vector<int32_t> tokens = random_prompt(90, HandMadeModel::vocabulary, 1);
  const SequenceRequest request{.prompt = tokens, .max_tokens = 10, .top_logprobs = 0, .score_from = 1};
  const SequenceUpdate actual = run_requests(made.model(), settings, {request}).sequences.at(0);
  std::vector<ScoredToken> scored = actual.prompt_scores;
  for (const ScoredToken& token : actual.tokens) {
    scored.push_back(token);
    tokens.push_back(token.token);
  }
  ASSERT_EQ(scored.size(), 99);
  const auto expected = made.logprobs(tokens);
  for (size_t i = 0; i < scored.size(); ++i)
    ASSERT_NEAR(scored[i].logprob, expected[i][tokens[i + 1]], 1e-3) << "token " << i + 1;
}

class LayerStateTest : public BackendTest {};

TEST_P(LayerStateTest, LayersWithDifferentHeadShapesRun) {
  // The first two share a window but not a shape. The first and third have other heads, but equally wide
  // keys.
  const HandMadeModel made({{{4, 2, 8}, 0}, {{3, 3, 16}, 0}, {{6, 1, 16}, 20}, {{4, 2, 8}, 20}});
  expect_own_forward_pass(made, {.backend = GetParam(), .execution = Execution::replay});
  if (!GetParam().is_cpu()) return;
  expect_own_forward_pass(made, {.ranks = 3});
  expect_own_forward_pass(made, {.ranks = 2, .stages = 3});
}

TEST_P(LayerStateTest, ALayerReadsAnEarlierLayersKeysAndValues) {
  const HandMadeModel made({{{4, 2, 8}, 20}, {{4, 2, 8}, 0}, {.heads = {4, 2, 8}, .source_layer = 0}});
  EXPECT_EQ(made.find("model.layers.2.self_attn.k_proj.weight"), nullptr);
  expect_own_forward_pass(made, {.backend = GetParam(), .execution = Execution::replay});
  if (GetParam().is_cpu()) expect_own_forward_pass(made, {.ranks = 3});
}

INFER_DIST_TEST_ON(LayerStateTest, engine_cases());

int64_t bytes_of_a_page(const models::ModelSpec& spec, dist::Stage stage = {}) {
  const TestTarget target;
  RankPlan plan(spec, nullptr, {}, {}, target, stage);
  plan.set_pages(64);
  return plan.cache_bytes() / 64;
}

TEST(LayerStatePages, GroupsShareTheTensorsOfOneWidthAndType) {
  models::ModelSpec spec = HandMadeModel({{{4, 2, 8}, 0}, {{4, 4, 8}, 0}, {{2, 1, 16}, 20}}).model().spec;
  // K and V of 16 tokens: one pair 16 wide, which the first and last layers share, and one 32 wide.
  EXPECT_EQ(bytes_of_a_page(spec), 2 * 16 * (16 + 32) * 4);
  for (models::StateTensor& tensor : spec.layers[1].state.tensors) tensor.dtype = DType::float8_e4m3;
  EXPECT_EQ(bytes_of_a_page(spec), 2 * 16 * (16 * 4 + 32));
}

TEST(LayerStatePages, AStageHasRoomOnlyForItsOwnLayers) {
  // The middle stage has layers 4 to 8: the last two of one group, and the first three of the other.
  const models::ModelSpec spec = HandMadeModel(4, 2, {0, 0, 0, 0, 0, 0, 5, 5, 5, 5, 5, 5}).model().spec;
  EXPECT_EQ(bytes_of_a_page(spec), 6 * 2 * 16 * 16 * 4);
  EXPECT_EQ(bytes_of_a_page(spec, {1, 3}), 3 * 2 * 16 * 16 * 4);
}

TEST(LayerStatePages, AStageCannotReadTheStateOfAnother) {
  const models::ModelSpec spec =
      HandMadeModel({{{4, 2, 8}}, {.heads = {4, 2, 8}, .source_layer = 0}}).model().spec;
  EXPECT_THAT(([&] { bytes_of_a_page(spec, {1, 2}); }), throws_naming<InputError>("layer 1", "fewer stages"));
}

}  // namespace
}  // namespace infer_dist::engine
