#include "models/cache_layout.h"

#include "models/blocks/attention.h"
#include "tests/support/errors.h"

namespace infer_dist::models {
namespace {

using testing::ElementsAre;

CacheLayout layout_of_pattern(const std::vector<int32_t>& pattern, size_t layers) {
  ModelSpec spec;
  for (size_t layer = 0; layer < layers; ++layer)
    spec.layers.push_back(attention_layer({2, 1, 8}, pattern[layer % pattern.size()], {}));
  return lay_out_cache(spec);
}

TEST(CacheLayout, EqualLayersAreOneGroup) {
  EXPECT_THAT(layout_of_pattern({0}, 32).windows, ElementsAre(0));
  EXPECT_THAT(layout_of_pattern({4096}, 32).windows, ElementsAre(4096));
}

TEST(CacheLayout, TheWidestWindowComesFirst) {
  const CacheLayout layout = layout_of_pattern({5, 16, 0}, 6);
  EXPECT_THAT(layout.windows, ElementsAre(0, 16, 5));
  EXPECT_THAT(layout.groups, ElementsAre(2, 1, 0, 2, 1, 0));
}

TEST(CacheLayout, TheGemmasLeaveLittleOfAPageUnused) {
  for (const auto& [layers, room] : {std::pair(26, 28), {34, 35}, {48, 48}, {62, 65}}) {
    const CacheLayout layout = layout_of_pattern({9, 9, 9, 9, 9, 0}, layers);
    std::vector<int32_t> sizes(layout.windows.size());
    for (int32_t layer = 0; layer < layers; ++layer) {
      ASSERT_EQ(layout.windows.at(layout.groups[layer]), layer % 6 == 5 ? 0 : 9);
      ++sizes[layout.groups[layer]];
    }
    EXPECT_EQ(std::ranges::max(sizes) * std::ssize(sizes), room) << layers << " layers";
  }
}

TEST(CacheLayout, EachGroupGetsItsShareOfEachHeadShape) {
  ModelSpec spec;
  for (const auto& [head_size, window] : {std::pair(8, 0), {16, 0}, {8, 5}, {16, 5}, {8, 5}, {16, 5}})
    spec.layers.push_back(attention_layer({2, 1, head_size}, window, {}));
  EXPECT_THAT(lay_out_cache(spec).groups, ElementsAre(0, 0, 1, 1, 2, 2));
}

TEST(CacheLayout, ALayerThatReadsAnothersStateTakesNoRoom) {
  ModelSpec spec;
  for (const int32_t window : {0, 5, 5, 5}) spec.layers.push_back(attention_layer({2, 1, 8}, window, {}));
  spec.layers[2].state.source_layer = 1;
  spec.layers[3].state.source_layer = 0;
  EXPECT_THAT(lay_out_cache(spec).groups, ElementsAre(0, 1, 1, 0));
}

TEST(CacheLayout, StateThatCannotBeTruncatedIsRefused) {
  ModelSpec spec;
  spec.layers.assign(2, attention_layer({2, 1, 8}, 0, {}));
  spec.layers[1].state.truncatable = false;
  EXPECT_THAT([&] { lay_out_cache(spec); }, throws_naming("layer 1", "not truncatable"));
}

TEST(CacheLayout, TooManyWindowsAreRefused) {
  EXPECT_THAT([] { layout_of_pattern({1, 2, 3, 4, 5, 6, 7, 8, 9}, 9); },
              throws_naming<InputError>("8 different windows"));
}

}  // namespace
}  // namespace infer_dist::models
