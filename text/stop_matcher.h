#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Finds stop strings in streamed text, and holds back any tail that may become one.

namespace infer_dist::text {

// Stop strings with their Knuth-Morris-Pratt (KMP) tables. It is immutable, so all samples of a request share
// one.
class StopTable {
 public:
  // Empty strings never match.
  explicit StopTable(std::span<const std::string> stops);

  // Estimates of the memory of a table for these strings, and of each matcher that uses it.
  static int64_t table_bytes(std::span<const std::string> stops);
  static int64_t matcher_bytes(std::span<const std::string> stops) { return std::ssize(stops) * 4; }

  bool contains(std::string_view text) const;

 private:
  friend class StopMatcher;

  struct Stop {
    explicit Stop(std::string stop);
    // The KMP step: given that `length` bytes of `text` are matched, returns how many are matched after
    // `byte`.
    uint32_t extend(uint32_t length, char byte) const;

    std::string text;
    // [n]: length of the longest proper prefix of text[0, n) that is also its suffix.
    std::vector<uint32_t> border;
  };

  std::vector<Stop> stops_;
};

// Looks for stop strings in a text that arrives in pieces, in linear time. If the stop strings and the
// pieces are valid UTF-8, so is everything that it returns.
class StopMatcher {
 public:
  // With `keeps_stop`, the output ends after the stop string instead of before it.
  StopMatcher(std::shared_ptr<const StopTable> table, bool keeps_stop);

  // Returns the text that is now known to be part of the output. If `text` completes any stop strings, the
  // one that begins first ends the output, and later calls return "".
  std::string push(std::string_view text);
  // Like `push`, for a special token that is skipped in the output. Only stop strings that contain its whole
  // `spelling` see it, so that "<|end|>" stops at that token and "end" does not.
  std::string push_hidden(std::string_view spelling);
  // Returns what was held back as the possible beginning of a stop string.
  std::string finish();

  const StopTable& table() const { return *table_; }
  bool stopped() const { return match_.has_value(); }
  // The index of the stop string that ended the text.
  std::optional<size_t> match() const { return match_; }

 private:
  struct Hidden {
    size_t offset;
    std::string spelling;
  };

  std::string scan(std::string_view piece, bool is_hidden);
  // The offset at which the current partial match of stop string `index` begins, given that it ends at `end`.
  size_t match_begin(size_t index, size_t end) const;

  // All offsets count bytes from the beginning of the whole text, without its hidden tokens.
  std::shared_ptr<const StopTable> table_;
  bool keeps_stop_;
  std::vector<uint32_t> matched_;  // per stop string: the length of its prefix that the text ends in
  std::vector<Hidden> hidden_;     // the hidden tokens that some stop string contains
  size_t released_ = 0;            // bytes returned so far, which is also the offset of `held_`
  std::string held_;
  std::optional<size_t> match_;
};

}  // namespace infer_dist::text
