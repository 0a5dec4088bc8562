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

namespace infer_dist {

// A deterministic automaton over bytes for a grammar, whose states are made when they are first reached.
// Alternatives that call a rule at the same byte share the call, so a state is no larger than the grammar
// however deep ambiguous values nest.
class Automaton {
 public:
  using State = int32_t;
  static constexpr State dead = 0;  // every other state can still be completed

  // A state in two parts, which together allow the same texts.
  struct Split {
    int32_t free_characters = 0;  // the one takes this many characters of a JSON string, whatever they are
    State rest = dead;
  };

  explicit Automaton(Grammar grammar);

  const Grammar& grammar() const { return grammar_; }
  State state_at(Grammar::Position position) { return state_after({{position, 0, no_callers}}); }
  State step(State state, uint8_t byte) {
    const State next = (*rows_[state])[byte];
    return next == unknown ? find_step(state, byte) : next;
  }
  State walk(State state, std::string_view bytes);
  bool is_complete(State state) const;
  // The state after one of the grammar's marker tokens. Dead for any other token.
  State step_marker(State state, int32_t token);
  bool takes_any_token(State state) const;
  Split split(State state);

  // Forgets all other states, and renumbers these.
  void keep_only(std::list<State>& states);
  // About the memory that it holds.
  int64_t bytes() const;

 private:
  static constexpr State unknown = -1;
  static constexpr int32_t no_callers = 0;

  struct Item {
    Grammar::Position position;
    int32_t count;
    int32_t callers;  // in `callers_`: where to go on when the rule returns

    auto operator<=>(const Item&) const = default;
  };
  using Items = std::vector<Item>;

  // Numbers sets of items in the order in which they come. The empty one is 0.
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
  // Follows the edges that take no byte.
  State state_after(Items pending);
  State add_state(Items items);

  Grammar grammar_;
  ItemSets callers_;
  ItemSets states_;  // items before a byte, and at the end of the text
  std::vector<std::unique_ptr<std::array<State, 256>>> rows_;  // by state and byte
};

}  // namespace infer_dist
