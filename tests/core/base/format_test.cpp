#include "core/base/format.h"

#include <gtest/gtest.h>

namespace infer_dist {
namespace {

TEST(Quote, KeepsATextOnOneLineAndInsideItsQuotes) {
  EXPECT_EQ(quote(""), R"("")");
  EXPECT_EQ(quote("a\"b\\ é"), R"("a\"b\\ é")");
  EXPECT_EQ(quote(std::string("\n\x1b\x7f\0", 4)), R"("\x0a\x1b\x7f\x00")");
}

TEST(Quote, CutsALongTextBetweenCharacters) {
  const std::string start(199, 'a');
  EXPECT_EQ(quote(start + "b"), '"' + start + "b\"");
  EXPECT_EQ(quote(start + "bc"), '"' + start + "b\"...");
  EXPECT_EQ(quote(start + "€"), '"' + start + "\"...");
}

TEST(FormatBytes, PicksTheLargestUnit) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.00 KiB");
  EXPECT_EQ(format_bytes(int64_t{3} << 29), "1.50 GiB");
  EXPECT_EQ(format_bytes(int64_t{1} << 51), "2048.00 TiB");
}

}  // namespace
}  // namespace infer_dist
