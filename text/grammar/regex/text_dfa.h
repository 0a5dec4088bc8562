#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/grammar_error.h"
#include "text/grammar/regex/char_set.h"

namespace infer_dist::text {

// A set of texts, as a DFA over code points. State 0 is the start. The functions below return trimmed DFAs,
// in which every state leads to an accepting one, so the empty set has no states at all.
struct TextDfa {
  static constexpr int32_t dead = -1;

  struct Edge {
    char32_t low, high;
    int32_t target;
  };
  struct State {
    std::vector<Edge> edges;  // sorted and disjoint
    bool accepting = false;

    // Appends an edge above all others, or widens the last one if it can.
    void add(Edge edge);
  };

  std::vector<State> states;

  static TextDfa any_text() { return at_least(0); }
  // The texts of `length` or more code points.
  static TextDfa at_least(int32_t length);
  // Exactly these texts, which must be valid UTF-8.
  static TextDfa of_texts(std::span<const std::string_view> texts, GrammarBudget& budget);

  bool empty() const { return states.empty(); }
  int32_t step(int32_t state, char32_t character) const;
  // Whether `state` is an accepting state that no character leaves.
  bool accepts_any_rest(int32_t state) const;
  // `text` must be valid UTF-8.
  bool matches(std::string_view text) const;

  TextDfa complement(GrammarBudget& budget) const;
  TextDfa intersection(const TextDfa& other, GrammarBudget& budget) const;
  TextDfa united(const TextDfa& other, GrammarBudget& budget) const;
  // Removes the states from which no accepting state can be reached.
  void trim();
  // For each state, the fewest characters out of `usable` that lead to an accepting state, or else `dead`.
  std::vector<int32_t> distances(const CharSet& usable) const;
};

}  // namespace infer_dist::text
