#include "text/grammar/automaton.h"

#include <algorithm>
#include <set>
#include <utility>

namespace infer_dist::text {

int32_t Automaton::ItemSets::add(Items items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  const auto [entry, is_new] = numbers_.try_emplace(std::move(items), size());
  if (is_new) {
    by_number_.push_back(&entry->first);
    bytes_ += static_cast<int64_t>(128 + entry->first.capacity() * sizeof(Item));
  }
  return entry->second;
}

Automaton::Automaton(Grammar grammar) : grammar_(std::move(grammar)) { add_state({}); }

Automaton::State Automaton::add_state(Items items) {
  const State state = states_.add(std::move(items));
  if (state == std::ssize(rows_)) {
    rows_.emplace_back(std::make_unique<std::array<State, 256>>())->fill(unknown);
  }
  return state;
}

Automaton::State Automaton::find_step(State state, uint8_t byte) {
  Items moved;
  int low = 0, high = 255;  // the byte range around `byte` that takes the same edges, cached together
  for (const Item& item : states_[state]) {
    for (const Grammar::Edge& edge : grammar_.edges_from(item.position)) {
      if (edge.kind != Grammar::Edge::Kind::bytes) continue;
      if (edge.high < byte) {
        low = std::max(low, edge.high + 1);
      } else if (edge.low > byte) {
        high = std::min(high, edge.low - 1);
      } else {
        low = std::max<int>(low, edge.low);
        high = std::min<int>(high, edge.high);
        moved.push_back({edge.target, item.count, item.callers});
      }
    }
  }
  const State next = moved.empty() ? dead : state_after(std::move(moved));
  std::fill(rows_[state]->begin() + low, rows_[state]->begin() + high + 1, next);
  return next;
}

bool Automaton::is_guarded(State state, uint8_t byte) const {
  const auto guards = [&](const Grammar::Edge& edge) { return edge.guarded && edge.low == byte; };
  return std::ranges::any_of(states_[state], [&](const Item& item) {
    return std::ranges::any_of(grammar_.edges_from(item.position), guards);
  });
}

Automaton::State Automaton::step_unguarded(State state, uint8_t byte) {
  Items moved;
  for (const Item& item : states_[state]) {
    for (const Grammar::Edge& edge : grammar_.edges_from(item.position)) {
      if (edge.kind == Grammar::Edge::Kind::bytes && !edge.guarded && edge.low <= byte && byte <= edge.high)
        moved.push_back({edge.target, item.count, item.callers});
    }
  }
  return moved.empty() ? dead : state_after(std::move(moved));
}

Automaton::State Automaton::state_after(Items pending) {
  Items items;
  std::set<int32_t> returned;  // caller sets already resumed, since many alternatives may end at once
  std::map<Grammar::Position, Items> calls;  // callers by rule; a rule starts once all its callers are known
  while (!pending.empty()) {
    const Item item = pending.back();
    pending.pop_back();
    if (item.position == Grammar::end && item.callers == no_callers) {
      items.push_back({Grammar::end, 0, no_callers});
    } else if (item.position == Grammar::end && returned.insert(item.callers).second) {
      pending.insert(pending.end(), callers_[item.callers].begin(), callers_[item.callers].end());
    }
    bool takes_bytes = false;
    for (const Grammar::Edge& edge : grammar_.edges_from(item.position)) {
      Item next{edge.target, item.count, item.callers};
      const bool below = item.count < edge.argument;
      switch (edge.kind) {
        case Grammar::Edge::Kind::bytes: takes_bytes = true; break;
        case Grammar::Edge::Kind::call: calls[edge.argument].push_back(next); break;
        case Grammar::Edge::Kind::skip:
          if (!below) pending.push_back(next);
          break;
        case Grammar::Edge::Kind::count_below:
        case Grammar::Edge::Kind::count_up_to:
          next.count += below ? 1 : 0;
          if (below || edge.kind == Grammar::Edge::Kind::count_up_to) pending.push_back(next);
      }
    }
    if (takes_bytes) items.push_back(item);
    if (!pending.empty()) continue;
    for (auto& [rule, callers] : calls) pending.push_back({rule, 0, callers_.add(std::move(callers))});
    calls.clear();
  }
  return add_state(std::move(items));
}

Automaton::State Automaton::walk(State state, std::string_view bytes) {
  for (const char byte : bytes) state = step(state, byte);
  return state;
}

bool Automaton::is_accepting(State state) const {
  return state != dead && states_[state].front().position == Grammar::end;
}

Automaton::State Automaton::step_marker(State state, int32_t token) {
  const std::vector<int32_t>& markers = grammar_.marker_tokens;
  const auto found = std::ranges::find(markers, token);
  return found == markers.end() ? dead : step(state, first_marker_byte + (found - markers.begin()));
}

bool Automaton::takes_any_token(State state) const {
  return states_[state].size() == 1 && states_[state].front().position == grammar_.any_token;
}

Automaton::Split Automaton::split(State state) {
  Split parts;
  Items rest;
  for (const Item& item : states_[state]) {
    if (const int32_t limit = grammar_.text_limit[item.position]; limit > 0) {
      parts.free_characters = std::max(parts.free_characters, limit - std::max(item.count - 1, 0));
    } else {
      rest.push_back(item);
    }
  }
  parts.rest = add_state(std::move(rest));
  return parts;
}

void Automaton::keep_only(std::list<State>& states) {
  const ItemSets old_callers = std::exchange(callers_, {}), old_states = std::exchange(states_, {});
  rows_.clear();
  add_state({});

  // A set only refers to caller sets with lower numbers. So one pass down marks them and one pass up
  // renumbers them, without recursion.
  std::vector<bool> needed(old_callers.size());
  const auto mark = [&](const Items& items) {
    for (const Item& item : items) needed[item.callers] = true;
  };
  for (const State state : states) mark(old_states[state]);
  for (int32_t number = old_callers.size() - 1; number > 0; --number) {
    if (needed[number]) mark(old_callers[number]);
  }
  std::vector<int32_t> new_numbers(old_callers.size());
  const auto renumbered = [&](Items items) {
    for (Item& item : items) item.callers = new_numbers[item.callers];
    return items;
  };
  for (int32_t number = 1; number < old_callers.size(); ++number) {
    if (needed[number]) new_numbers[number] = callers_.add(renumbered(old_callers[number]));
  }
  for (State& state : states) state = add_state(renumbered(old_states[state]));
}

int64_t Automaton::bytes() const {
  return grammar_.bytes() + static_cast<int64_t>(rows_.size() * sizeof(*rows_[0])) + callers_.bytes() +
         states_.bytes();
}

}  // namespace infer_dist::text
