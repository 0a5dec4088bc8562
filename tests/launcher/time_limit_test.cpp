#include "launcher/time_limit.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace infer_dist::launcher {
namespace {

TEST(TimeLimit, TakesTheFormsOfSbatch) {
  using namespace std::chrono_literals;
  EXPECT_EQ(parse_time_limit("90"), 90min);
  EXPECT_EQ(parse_time_limit("010:08"), 10min + 8s);
  EXPECT_EQ(parse_time_limit("3:55:01"), 3h + 55min + 1s);
  EXPECT_EQ(parse_time_limit("2-3"), 51h);
  EXPECT_EQ(parse_time_limit("2-3:04"), 51h + 4min);
  EXPECT_EQ(parse_time_limit("2-3:04:05"), 51h + 4min + 5s);
  for (const char* none : {"0", "0:00", "UNLIMITED", "INFINITE"})
    EXPECT_EQ(parse_time_limit(none), std::nullopt);
}

TEST(TimeLimit, RefusesAnythingElse) {
  for (const char* text : {"", "4h", "1.5", "-1", "1-", "1:", ":1", "1::2", "1:2:3:4", "1-2:3:4:5", "1:2-3",
                           "1-2-3", " 1", "99999999999"}) {
    EXPECT_THAT([&] { parse_time_limit(text); }, throws_naming<InputError>("--time-limit")) << text;
  }
}

}  // namespace
}  // namespace infer_dist::launcher
