#include "text/utf8.h"

#include <gtest/gtest.h>

#include <random>

namespace infer_dist::text {
namespace {

TEST(Utf8, RepairsEachMaximalIllFormedPartOnce) {
  // The example of the Unicode standard's section 3.9.
  EXPECT_EQ(repair_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"), "a���b�c��d");
  EXPECT_EQ(repair_utf8("\xC0\xAF"), "��");            // overlong
  EXPECT_EQ(repair_utf8("\xE0\x9F\xBF"), "���");       // overlong
  EXPECT_EQ(repair_utf8("\xED\xA0\x80"), "���");       // a surrogate
  EXPECT_EQ(repair_utf8("\xF4\x90\x80\x80"), "����");  // above U+10FFFF
  EXPECT_EQ(repair_utf8("é\xF0\x9F\x99"), "é�");
}

TEST(Utf8, CodePointsRoundTripAndTheirBeginningsAreUnfinished) {
  for (const char32_t code_point :
       {0x0, 0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF}) {
    std::string text;
    append_utf8(text, code_point);
    EXPECT_TRUE(is_valid_utf8(text));
    EXPECT_EQ(first_code_point(text), code_point);
    EXPECT_EQ(last_character_length("é" + text), text.size());
    for (size_t length = 0; length <= text.size(); ++length) {
      EXPECT_EQ(unfinished_utf8_length("é" + text.substr(0, length)), length % text.size());
    }
  }
}

TEST(Utf8, RepairingInTwoPartsEqualsRepairingWhole) {
  constexpr std::string_view alphabet = "a\x80\x90\xA0\xBF\xC2\xE0\xE1\xED\xF0\xF4\xFF";
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes(8, ' ');
    for (char& byte : bytes) byte = alphabet[random() % alphabet.size()];
    size_t cut = random() % bytes.size();
    cut -= unfinished_utf8_length(bytes.substr(0, cut));
    ASSERT_EQ(repair_utf8(bytes.substr(0, cut)) + repair_utf8(bytes.substr(cut)), repair_utf8(bytes));
    ASSERT_TRUE(is_valid_utf8(repair_utf8(bytes)));
  }
}

}  // namespace
}  // namespace infer_dist::text
