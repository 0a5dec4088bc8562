#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar_error.h"

// The compiled form of a structured output constraint, a graph over bytes, and the builder that makes it.

namespace infer_dist::text {

// The set of bytes for which the tokenizer has a single-byte token.
using Alphabet = std::bitset<256>;

// Bytes from this one up never occur in UTF-8, so a grammar uses them for marker tokens. See `marker_tokens`.
constexpr int first_marker_byte = 0xF8;

// An inclusive range of counts, such as the allowed lengths of a string.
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

// A recursive transition network, whose paths spell the allowed texts byte by byte. Its nodes are called
// positions. A rule is a position that `call` edges enter; it returns on reaching `end`, and has a counter,
// starting at 0, for bounded repetition. Every cycle consumes a byte, and `end` is reachable through every
// edge, so there are no dead ends.
struct Grammar {
  using Position = int32_t;
  static constexpr Position end = 0;

  struct Edge {
    enum class Kind : uint8_t {
      bytes,        // consumes one byte from `low` to `high`
      skip,         // consumes nothing; allowed if the counter is at least `argument`
      call,         // runs the rule at position `argument`, then goes to `target`
      count_below,  // allowed if the counter is below `argument`; increments it
      count_up_to,  // always allowed; increments the counter, saturating at `argument`
    };
    Kind kind = Kind::skip;
    uint8_t low = 0, high = 0;
    bool guarded = false;  // for `bytes`: see UniquenessTracker
    int32_t argument = 0;
    Position target = end;
  };

  std::span<const Edge> edges_from(Position position) const {
    return {edges.data() + first_edge[position], edges.data() + first_edge[position + 1]};
  }
  bool is_dead(Position position) const { return position != end && edges_from(position).empty(); }
  // An estimate of the memory that it holds.
  int64_t bytes() const {
    return static_cast<int64_t>(edges.size() * sizeof(Edge) +
                                (first_edge.size() + text_limit.size()) * sizeof(int32_t));
  }

  std::vector<Edge> edges;
  std::vector<int32_t> first_edge;  // offsets into `edges` per position, plus one for the end
  // Per position, for MaskBuilder's fast path. At a position where any character of a JSON string may come
  // next, the entry is the string's maximum length. Elsewhere it is 0. At such a position, the rule's counter
  // already includes that next character.
  std::vector<int32_t> text_limit;
  Position start = end;
  bool has_guards = false;
  // The position inside reasoning at which any token is allowed, until the closing marker token. -1 if there
  // is none.
  Position any_token = -1;
  // Tokens that the grammar matches by id, even special ones. Entry i is written as the byte
  // `first_marker_byte + i`.
  std::vector<int32_t> marker_tokens;
};

// States that a guarded container may need `count` different members of those that begin at `position`.
struct DistinctDemand {
  Grammar::Position position;
  bool of_keys;
  int32_t count;
};

// Builds a Grammar edge by edge. Most methods add edges from position `from` to position `to`.
class GrammarBuilder {
 public:
  using Position = Grammar::Position;

  explicit GrammarBuilder(const Alphabet& alphabet) : alphabet_(alphabet) {}

  const Alphabet& alphabet() const { return alphabet_; }
  GrammarBudget& budget() { return budget_; }

  Position add(int32_t text_limit = 0);
  void bytes(Position from, uint8_t low, uint8_t high, Position to);
  void any_of(Position from, std::string_view bytes, Position to);
  // Adds a path that spells `text`, and returns the position after it.
  Position text(Position from, std::string_view text);
  // Adds an edge for a bracket, comma or colon, and returns the position after it.
  Position delimiter(Position from, char byte, bool guarded);
  // Adds an edge for a marker token, and returns the position after it.
  Position token(Position from, int32_t token);
  // Adds a path for each of the texts.
  void choice(Position from, std::vector<std::string> texts, Position to);
  void skip(Position from, Position to) { add_edge(from, {.target = to}); }
  void call(Position from, Position rule, Position to);
  // Adds a counted loop: edges from `loop` to `body` and to `exit`, so that `body` is entered `times` times.
  // The caller must lead from `body` back to `loop`, through bytes in the alphabet. All loops of a rule share
  // one counter.
  void repeat(Position loop, CountRange times, Position body, Position exit);
  // Adds an edge that counts one, and is allowed while the counter is below `limit`. Returns the position
  // after it. The caller must see to it that some way to the end always stays open.
  Position count_below(Position from, int32_t limit);
  void demand(DistinctDemand demand) { demands_.push_back(demand); }
  const std::vector<DistinctDemand>& demands() const { return demands_; }

  // Returns the grammar, without the edges that lead to a dead end or need a byte outside the alphabet.
  Grammar finish(const Alphabet& alphabet) const;

 private:
  void add_edge(Position from, Grammar::Edge edge);
  // For each edge, whether `end` can be reached through it.
  std::vector<bool> find_live_edges(const Alphabet& alphabet) const;

  Alphabet alphabet_;
  GrammarBudget budget_;
  bool has_guards_ = false;
  std::vector<DistinctDemand> demands_;
  std::vector<std::pair<Position, Grammar::Edge>> edges_;
  std::vector<int32_t> text_limit_ = {0};
  std::vector<int32_t> marker_tokens_;
};

}  // namespace infer_dist::text
