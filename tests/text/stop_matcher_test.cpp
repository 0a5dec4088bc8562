#include "text/stop_matcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace infer_dist::text {
namespace {

using Stops = std::vector<std::string>;

StopMatcher matcher_of(const Stops& stops, bool keeps_stop = false) {
  return {std::make_shared<const StopTable>(stops), keeps_stop};
}

TEST(StopMatcher, CutsAtAStringThatSpansPiecesAndEndsInsideOne) {
  StopMatcher matcher = matcher_of({"never", "\nUser:"});
  EXPECT_EQ(matcher.push("Yes.\n"), "Yes.");
  EXPECT_EQ(matcher.push("Us"), "");
  EXPECT_FALSE(matcher.stopped());
  EXPECT_EQ(matcher.push("er: and"), "");
  EXPECT_EQ(matcher.match(), 1);
  EXPECT_EQ(matcher.push("more"), "");
  EXPECT_EQ(matcher.finish(), "");
}

TEST(StopMatcher, TakesTheEarliestMatchInTheTextAndNotTheFirstInTheList) {
  StopMatcher matcher = matcher_of({"cd", "bcde"});
  EXPECT_EQ(matcher.push("abcdef"), "a");
  EXPECT_EQ(matcher.match(), 1);
}

TEST(StopMatcher, GivesBackAFalseStartInWholeCharacters) {
  StopMatcher matcher = matcher_of({"", "éé!"});
  EXPECT_EQ(matcher.push("éé"), "");
  EXPECT_EQ(matcher.push("é"), "é");
  EXPECT_EQ(matcher.push("èé"), "ééè");
  EXPECT_EQ(matcher.finish(), "é");
  EXPECT_FALSE(matcher.stopped());
}

TEST(StopMatcher, HiddenTokensCountOnlyForTheStringsThatSpellThem) {
  StopMatcher matcher = matcher_of({"\n<a><a>user", "a", "xy"});
  EXPECT_EQ(matcher.push("Hi\n"), "Hi");
  EXPECT_EQ(matcher.push_hidden("<a>"), "");
  EXPECT_EQ(matcher.push("!\n"), "\n!");
  for (const char* token : {"<a>", "<b>", "<a>"}) EXPECT_EQ(matcher.push_hidden(token), "");
  EXPECT_EQ(matcher.push("users"), "");
  EXPECT_EQ(matcher.match(), 0);
}

TEST(StopMatcher, EqualsASearchOfTheWholeTextAfterEachPiece) {
  std::mt19937 random(2);
  const auto letters = [&](size_t count) {
    std::string text(count, ' ');
    for (char& letter : text) letter = "aab"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const Stops stops = {letters(2 + random() % 6), letters(4 + random() % 4)};
    const bool keeps_stop = trial % 2 == 0;
    StopMatcher matcher = matcher_of(stops, keeps_stop);
    std::string text;
    std::string released;
    size_t cut = std::string::npos;
    for (int step = 0; step < 10 && cut == std::string::npos; ++step) {
      const std::string piece = letters(random() % 4);
      text += piece;
      released += matcher.push(piece);
      cut = std::min(text.find(stops[0]), text.find(stops[1]));
      ASSERT_EQ(matcher.stopped(), cut != std::string::npos);
    }
    if (keeps_stop && matcher.stopped()) cut += stops[*matcher.match()].size();
    ASSERT_EQ(released + matcher.finish(), text.substr(0, cut));
  }
}

}  // namespace
}  // namespace infer_dist::text
