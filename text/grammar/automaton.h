#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"

namespace infer_dist::text {

// A DFA over bytes for a Grammar, built lazily: a state is created when it is first reached. As in an Earley
// parser, a state is a set of *items*, each of which is a position in the grammar with its rule's counter and
// callers. When several alternatives call the same grammar rule at the same byte, they share one set of items
// for it. So a state is never larger than the grammar, however deeply ambiguous JSON values nest.
class Automaton {
 public:
  using State = int32_t;
  static constexpr State dead = 0;  // the only state from which no accepting state can be reached

  // A state divided in two, for MaskBuilder's fast path: the items that accept any character of a JSON
  // string, and the rest. Together, the two parts allow the same texts as the state.
  struct Split {
    int32_t free_characters = 0;  // how many arbitrary string characters may follow; 0 outside a string
    // The state of the remaining items.
    State rest = dead;
  };

  explicit Automaton(Grammar grammar);

  const Grammar& grammar() const { return grammar_; }
  // The state in which matching begins at `position`.
  State state_at(Grammar::Position position) { return state_after({{position, 0, no_callers}}); }
  State step(State state, uint8_t byte) {
    const State next = (*rows_[state])[byte];
    return next == unknown ? find_step(state, byte) : next;
  }
  // Whether a guarded edge takes this byte, and the step that leaves such edges out. See UniquenessTracker.
  bool is_guarded(State state, uint8_t byte) const;
  State step_unguarded(State state, uint8_t byte);
  // Steps through all of `bytes`.
  State walk(State state, std::string_view bytes);
  // Whether the text so far is a complete match, so that the output may stop.
  bool is_accepting(State state) const;
  // Steps by one of the grammar's marker tokens. Returns `dead` for any other token.
  State step_marker(State state, int32_t token);
  // True inside reasoning that only a closing token can end, where any token may follow.
  bool takes_any_token(State state) const;
  Split split(State state);

  // Frees all states but `states`, whose entries are renumbered in place.
  void keep_only(std::list<State>& states);
  // An estimate of the automaton's memory.
  int64_t bytes() const;

 private:
  static constexpr State unknown = -1;
  static constexpr int32_t no_callers = 0;

  struct Item {
    Grammar::Position position;
    int32_t count;
    int32_t callers;  // index into `callers_`: the items to continue with when the rule returns

    auto operator<=>(const Item&) const = default;
  };
  using Items = std::vector<Item>;

  // Interns sets of items, numbering them in order of appearance. The empty set is number 0.
  class ItemSets {
   public:
    ItemSets() { add({}); }
    int32_t add(Items items);
    const Items& operator[](int32_t number) const { return *by_number_[number]; }
    int32_t size() const { return static_cast<int32_t>(by_number_.size()); }
    int64_t bytes() const { return bytes_; }

   private:
    std::map<Items, int32_t> numbers_;
    std::vector<const Items*> by_number_;
    int64_t bytes_ = 0;
  };

  State find_step(State state, uint8_t byte);
  // Returns the state for the epsilon closure of `pending`: it follows every edge that consumes no byte.
  State state_after(Items pending);
  State add_state(Items items);

  Grammar grammar_;
  ItemSets callers_;
  ItemSets states_;  // each state's items that await a byte or are at the end of the text
  std::vector<std::unique_ptr<std::array<State, 256>>> rows_;  // transitions: [state][byte]
};

}  // namespace infer_dist::text
