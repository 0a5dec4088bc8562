#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

// Looks for stop strings in a text that arrives in pieces, in linear time. If the stop strings and the
// pieces are valid UTF-8, so is everything that it returns.
class StopMatcher {
 public:
  // Empty strings never match.
  explicit StopMatcher(std::span<const std::string> stops);

  // Returns the text that is now known to come before any stop string. When `text` completes some, the
  // text ends where the earliest of them begins, and later calls return nothing.
  std::string push(std::string_view text);
  // Returns what was held back as the possible beginning of a stop string.
  std::string finish();

  bool stopped() const { return match_.has_value(); }
  // Which of `stops` ended the text.
  std::optional<size_t> match() const { return match_; }

 private:
  // One string's Knuth-Morris-Pratt automaton.
  struct Stop {
    explicit Stop(std::string stop);
    // The length of the longest beginning of `text` that ends in `byte`, after one of `length` bytes.
    size_t extend(size_t length, char byte) const;

    std::string text;
    std::vector<size_t> border;  // [n]: the longest proper prefix of text[0, n) that is also its suffix
    size_t matched = 0;
  };

  std::vector<Stop> stops_;
  std::string held_;
  std::optional<size_t> match_;
};

}  // namespace infer_dist
