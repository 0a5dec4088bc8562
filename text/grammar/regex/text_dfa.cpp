#include "text/grammar/regex/text_dfa.h"

#include <algorithm>
#include <map>
#include <utility>

#include "text/utf8.h"

namespace infer_dist::text {

void TextDfa::State::add(Edge edge) {
  if (!edges.empty() && edges.back().target == edge.target && edges.back().high + 1 == edge.low) {
    edges.back().high = edge.high;
  } else {
    edges.push_back(edge);
  }
}

TextDfa TextDfa::at_least(int32_t length) {
  TextDfa dfa;
  for (int32_t count = 0; count <= length; ++count)
    dfa.states.push_back({{{0, last_code_point, std::min(count + 1, length)}}, count == length});
  return dfa;
}

TextDfa TextDfa::of_texts(std::span<const std::string_view> texts, GrammarBudget& budget) {
  // UTF-8 sorts like its code points, so a trie of the sorted texts only ever grows at a state's last edge.
  std::vector<std::string_view> sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  TextDfa trie{std::vector<State>(sorted.empty() ? 0 : 1)};
  for (std::string_view text : sorted) {
    budget.spend(1 + 2 * text.size());
    int32_t state = 0;
    for (; !text.empty(); text.remove_prefix(first_character_length(text))) {
      const char32_t character = first_code_point(text);
      if (trie.step(state, character) == dead) {
        trie.states[state].edges.push_back({character, character, static_cast<int32_t>(trie.states.size())});
        trie.states.emplace_back();
      }
      state = trie.states[state].edges.back().target;
    }
    trie.states[state].accepting = true;
  }
  return trie;
}

int32_t TextDfa::step(int32_t state, char32_t character) const {
  const std::vector<Edge>& edges = states[state].edges;
  const auto edge = std::ranges::lower_bound(edges, character, {}, &Edge::high);
  return edge != edges.end() && edge->low <= character ? edge->target : dead;
}

bool TextDfa::accepts_any_rest(int32_t state) const {
  const std::vector<Edge>& edges = states[state].edges;
  return states[state].accepting && edges.size() == 1 && edges[0].low == 0 &&
         edges[0].high == last_code_point && edges[0].target == state;
}

bool TextDfa::matches(std::string_view text) const {
  int32_t state = empty() ? dead : 0;
  for (; state != dead && !text.empty(); text.remove_prefix(first_character_length(text)))
    state = step(state, first_code_point(text));
  return state != dead && states[state].accepting;
}

TextDfa TextDfa::complement(GrammarBudget& budget) const {
  const auto sink = static_cast<int32_t>(states.size());
  TextDfa result;
  for (const State& state : states) {
    budget.spend(1 + state.edges.size());
    State& flipped = result.states.emplace_back(State{.accepting = !state.accepting});
    char32_t next = 0;
    for (const Edge& edge : state.edges) {
      if (edge.low > next) flipped.add({next, edge.low - 1, sink});
      flipped.add(edge);
      next = edge.high + 1;
    }
    if (next <= last_code_point) flipped.add({next, last_code_point, sink});
  }
  result.states.push_back({{{0, last_code_point, sink}}, true});
  result.trim();
  return result;
}

TextDfa TextDfa::intersection(const TextDfa& other, GrammarBudget& budget) const {
  TextDfa product;
  if (empty() || other.empty()) return product;
  using Pair = std::pair<int32_t, int32_t>;
  std::vector<Pair> pairs = {{0, 0}};
  std::map<Pair, int32_t> numbers = {{pairs[0], 0}};
  while (product.states.size() < pairs.size()) {
    const Pair pair = pairs[product.states.size()];
    const State &left = states[pair.first], &right = other.states[pair.second];
    budget.spend(1 + (left.edges.size() + right.edges.size()) / 2);
    State& both = product.states.emplace_back(State{.accepting = left.accepting && right.accepting});
    auto mine = left.edges.begin(), theirs = right.edges.begin();
    while (mine != left.edges.end() && theirs != right.edges.end()) {
      const char32_t low = std::max(mine->low, theirs->low), high = std::min(mine->high, theirs->high);
      if (low <= high) {
        const auto [known, is_new] =
            numbers.try_emplace({mine->target, theirs->target}, static_cast<int32_t>(pairs.size()));
        if (is_new) pairs.push_back(known->first);
        both.add({low, high, known->second});
      }
      ++(mine->high == high ? mine : theirs);
    }
  }
  product.trim();
  return product;
}

TextDfa TextDfa::united(const TextDfa& other, GrammarBudget& budget) const {
  if (empty()) return other;
  return complement(budget).intersection(other.complement(budget), budget).complement(budget);
}

std::vector<int32_t> TextDfa::distances(const CharSet& usable) const {
  std::vector<std::vector<int32_t>> sources(states.size());
  std::vector<int32_t> distance(states.size(), dead), queue;
  for (int32_t state = 0; state < std::ssize(states); ++state) {
    for (const Edge& edge : states[state].edges) {
      if (usable.overlaps(edge.low, edge.high)) sources[edge.target].push_back(state);
    }
    if (!states[state].accepting) continue;
    distance[state] = 0;
    queue.push_back(state);
  }
  for (size_t index = 0; index < queue.size(); ++index) {
    for (const int32_t source : sources[queue[index]]) {
      if (distance[source] != dead) continue;
      distance[source] = distance[queue[index]] + 1;
      queue.push_back(source);
    }
  }
  return distance;
}

void TextDfa::trim() {
  std::vector<int32_t> numbers = distances(~CharSet());
  if (empty() || numbers[0] == dead) return states.clear();
  std::vector<State> kept;
  for (size_t state = 0; state < states.size(); ++state) {
    if (numbers[state] == dead) continue;
    numbers[state] = static_cast<int32_t>(kept.size());
    kept.push_back(std::move(states[state]));
  }
  for (State& state : kept) {
    for (Edge& edge : state.edges) edge.target = numbers[edge.target];
    std::erase_if(state.edges, [](const Edge& edge) { return edge.target == dead; });
  }
  states = std::move(kept);
}

}  // namespace infer_dist::text
