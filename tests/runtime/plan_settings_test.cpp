#include "runtime/plan_settings.h"

#include <gmock/gmock.h>

#include "runtime/config/config_flags.h"

namespace infer_dist::runtime {
namespace {

RuntimeConfig config_with(std::vector<std::string> flags) {
  flags.emplace_back("--model=m");
  return parse_config(flags);
}

TEST(PlanSettingsTest, PrefixCachingIsOnUnlessTurnedOff) {
  EXPECT_TRUE(plan_settings(config_with({}), {}, true).prefix_caching);
  EXPECT_FALSE(plan_settings(config_with({"--no_enable_prefix_caching"}), {}, true).prefix_caching);
}

TEST(PlanSettingsTest, PrecisionFollowsDeviceModelAndFlag) {
  const auto precision = [](const char* dtype, DType published, bool on_gpu) {
    models::ModelSpec spec;
    spec.dtype = published;
    return describe_precision(plan_settings(config_with({"--dtype", dtype}), spec, on_gpu), spec);
  };
  EXPECT_EQ(precision("auto", DType::float32, true), "bfloat16");
  EXPECT_EQ(precision("auto", DType::float16, true), "float16");
  EXPECT_EQ(precision("float32", DType::bfloat16, true), "float32");
  EXPECT_EQ(precision("auto", DType::bfloat16, false), "float32");
  EXPECT_EQ(precision("bfloat16", DType::float32, false), "float32 with bfloat16 weights");
}

}  // namespace
}  // namespace infer_dist::runtime
