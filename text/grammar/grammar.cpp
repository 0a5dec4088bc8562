#include "text/grammar/grammar.h"

#include <numeric>
#include <utility>

namespace infer_dist::text {

Grammar::Position GrammarBuilder::add(int32_t text_limit) {
  text_limit_.push_back(text_limit);
  return static_cast<Position>(text_limit_.size()) - 1;
}

void GrammarBuilder::add_edge(Position from, Grammar::Edge edge) {
  budget_.spend(1);
  edges_.emplace_back(from, edge);
}

void GrammarBuilder::bytes(Position from, uint8_t low, uint8_t high, Position to) {
  add_edge(from, {.kind = Grammar::Edge::Kind::bytes, .low = low, .high = high, .target = to});
}

void GrammarBuilder::any_of(Position from, std::string_view list, Position to) {
  for (const char byte : list) bytes(from, byte, byte, to);
}

Grammar::Position GrammarBuilder::text(Position from, std::string_view text) {
  for (const char byte : text) {
    const Position next = add();
    bytes(from, byte, byte, next);
    from = next;
  }
  return from;
}

Grammar::Position GrammarBuilder::delimiter(Position from, char byte, bool guarded) {
  const Position to = add();
  bytes(from, byte, byte, to);
  edges_.back().second.guarded = guarded;
  has_guards_ |= guarded;
  return to;
}

Grammar::Position GrammarBuilder::token(Position from, int32_t token) {
  const auto index = std::ranges::find(marker_tokens_, token) - marker_tokens_.begin();
  if (first_marker_byte + index > UINT8_MAX) throw Error("a grammar has too many marker tokens");
  if (index == std::ssize(marker_tokens_)) marker_tokens_.push_back(token);
  return text(from, std::string(1, static_cast<char>(first_marker_byte + index)));
}

void GrammarBuilder::choice(Position from, std::vector<std::string> texts, Position to) {
  // Build a trie, so that texts with a common prefix share positions and the automaton's states stay small.
  std::ranges::sort(texts);
  std::vector<Position> path = {from};
  std::string_view previous;
  for (const std::string& each : texts) {
    path.resize(std::ranges::mismatch(each, previous).in1 - each.begin() + 1);
    while (path.size() <= each.size()) path.push_back(text(path.back(), {&each[path.size() - 1], 1}));
    skip(path.back(), to);
    previous = each;
  }
}

void GrammarBuilder::call(Position from, Position rule, Position to) {
  add_edge(from, {.kind = Grammar::Edge::Kind::call, .argument = rule, .target = to});
}

void GrammarBuilder::repeat(Position loop, CountRange times, Position body, Position exit) {
  add_edge(loop, {.argument = times.least, .target = exit});
  if (times.most == CountRange::unlimited) {
    add_edge(loop, {.kind = Grammar::Edge::Kind::count_up_to, .argument = times.least, .target = body});
  } else {
    add_edge(loop, {.kind = Grammar::Edge::Kind::count_below, .argument = times.most, .target = body});
  }
}

Grammar::Position GrammarBuilder::count_below(Position from, int32_t limit) {
  const Position to = add();
  add_edge(from, {.kind = Grammar::Edge::Kind::count_below, .argument = limit, .target = to});
  return to;
}

std::vector<bool> GrammarBuilder::find_live_edges(const Alphabet& alphabet) const {
  // Propagates backwards from `end`. An edge is live once its target is, and for a call also its rule. The
  // edges that wait for a position are kept in a linked list.
  struct Waiter {
    int32_t edge, next;
  };
  std::vector<Waiter> waiters;
  std::vector<int32_t> first_waiter(text_limit_.size(), -1);
  std::vector<int32_t> awaited(edges_.size());
  for (int32_t index = 0; index < std::ssize(edges_); ++index) {
    const auto wait_for = [&](Position position) {
      waiters.push_back({index, first_waiter[position]});
      first_waiter[position] = static_cast<int32_t>(waiters.size()) - 1;
      ++awaited[index];
    };
    const Grammar::Edge& edge = edges_[index].second;
    bool writable = edge.kind != Grammar::Edge::Kind::bytes || edge.low >= first_marker_byte;
    for (int byte = edge.low; !writable && byte <= edge.high; ++byte) writable = alphabet[byte];
    if (writable) wait_for(edge.target);
    if (edge.kind == Grammar::Edge::Kind::call) wait_for(edge.argument);
  }

  std::vector<bool> live(edges_.size());
  for (std::vector<Position> found = {Grammar::end}; !found.empty();) {
    int32_t at = std::exchange(first_waiter[found.back()], -1);
    for (found.pop_back(); at >= 0; at = waiters[at].next) {
      const int32_t edge = waiters[at].edge;
      if (--awaited[edge] > 0) continue;
      live[edge] = true;
      found.push_back(edges_[edge].first);
    }
  }
  return live;
}

Grammar GrammarBuilder::finish(const Alphabet& alphabet) const {
  const std::vector<bool> live = find_live_edges(alphabet);
  Grammar grammar{.first_edge = std::vector<int32_t>(text_limit_.size() + 1),
                  .text_limit = text_limit_,
                  .has_guards = has_guards_,
                  .marker_tokens = marker_tokens_};
  // Group the live edges by source position with a counting sort.
  std::vector<int32_t>& first = grammar.first_edge;
  for (size_t index = 0; index < edges_.size(); ++index) first[edges_[index].first] += live[index] ? 1 : 0;
  std::partial_sum(first.begin(), first.end(), first.begin());
  grammar.edges.resize(first.back());
  for (size_t index = 0; index < edges_.size(); ++index) {
    if (live[index]) grammar.edges[--first[edges_[index].first]] = edges_[index].second;
  }
  return grammar;
}

}  // namespace infer_dist::text
