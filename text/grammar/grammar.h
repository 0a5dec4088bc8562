#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar_error.h"

namespace infer_dist {

// The bytes that a model can write one at a time.
using Alphabet = std::bitset<256>;

// UTF-8 never has this byte or a higher one, so in a grammar they stand for tokens: see `marker_tokens`.
constexpr int first_marker_byte = 0xF8;

// Both ends are included.
struct CountRange {
  static constexpr int32_t unlimited = INT32_MAX;

  int32_t least = 0;
  int32_t most = unlimited;

  bool empty() const { return least > most; }
  bool holds(int64_t count) const { return count >= least && count <= most; }
  CountRange operator&(CountRange other) const {
    return {std::max(least, other.least), std::min(most, other.most)};
  }
};

// A graph whose paths spell the texts that are allowed, byte by byte. A rule is a position that edges call;
// it returns on reaching `end`, and has a counter that starts at 0. No cycle is without a byte, and every
// edge leads to a position from which `end` can be reached.
struct Grammar {
  using Position = int32_t;
  static constexpr Position end = 0;

  struct Edge {
    enum class Kind : uint8_t {
      bytes,        // takes one from `low` to `high`
      skip,         // open if the counter is at least `argument`
      call,         // runs the rule at `argument` first
      count_below,  // open if the counter is below `argument`, and adds one
      count_up_to,  // adds one, unless the counter is at `argument`
    };
    Kind kind = Kind::skip;
    uint8_t low = 0, high = 0;
    int32_t argument = 0;
    Position target = end;
  };

  std::span<const Edge> edges_from(Position position) const {
    return {edges.data() + first_edge[position], edges.data() + first_edge[position + 1]};
  }
  bool is_dead(Position position) const { return position != end && edges_from(position).empty(); }
  // About the memory that it holds.
  int64_t bytes() const {
    return static_cast<int64_t>(edges.size() * sizeof(Edge) +
                                (first_edge.size() + text_limit.size()) * sizeof(int32_t));
  }

  std::vector<Edge> edges;
  std::vector<int32_t> first_edge;  // by position, and one more
  // By position. Above 0 before a character of a JSON string that may be any: the most that the string may
  // have. The counter includes that character.
  std::vector<int32_t> text_limit;
  Position start = end;
  // Where reasoning goes on with any token until its closing marker; -1 if there is no such place.
  Position any_token = -1;
  // Tokens that the grammar asks for as such, even special ones. Entry i is byte `first_marker_byte + i`.
  std::vector<int32_t> marker_tokens;
};

class GrammarBuilder {
 public:
  using Position = Grammar::Position;

  GrammarBudget& budget() { return budget_; }

  Position add(int32_t text_limit = 0);
  void bytes(Position from, uint8_t low, uint8_t high, Position to);
  void any_of(Position from, std::string_view bytes, Position to);
  // Returns the position after the text.
  Position text(Position from, std::string_view text);
  // Returns the position after a marker token.
  Position token(Position from, int32_t token);
  // One of the texts.
  void choice(Position from, std::vector<std::string> texts, Position to);
  void skip(Position from, Position to) { add_edge(from, {.target = to}); }
  void call(Position from, Position rule, Position to);
  // Leads from `loop` to `body` and to `exit`, so that `body` is entered as often as `times` says. The
  // caller leads back from there, by bytes that can be written. A rule's loops share one counter.
  void repeat(Position loop, CountRange times, Position body, Position exit);

  // Leaves out the edges that lead to a dead end, or need a byte outside the alphabet.
  Grammar finish(const Alphabet& alphabet) const;

 private:
  void add_edge(Position from, Grammar::Edge edge);
  // By edge: whether `end` can be reached through it.
  std::vector<bool> find_live_edges(const Alphabet& alphabet) const;

  GrammarBudget budget_;
  std::vector<std::pair<Position, Grammar::Edge>> edges_;
  std::vector<int32_t> text_limit_ = {0};
  std::vector<int32_t> marker_tokens_;
};

}  // namespace infer_dist
