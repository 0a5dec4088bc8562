#include "text/grammar/uniqueness_tracker.h"

#include <set>
#include <utility>

namespace infer_dist::text {
namespace {

bool is_json_space(int byte) { return byte == ' ' || byte == '\n' || byte == '\t'; }

}  // namespace

UniquenessTracker::Cursor UniquenessTracker::step(Cursor cursor, uint8_t byte) {
  const bool opens = byte == '[' || byte == '{';
  if (cursor.frame == none && !(opens && automaton_->is_guarded(cursor.state, byte))) {
    cursor.state = automaton_->step(cursor.state, byte);
    return cursor;
  }
  text_.resize(cursor.text_size);
  frames_.resize(cursor.frame_count);
  members_.resize(cursor.member_count);

  bool repeats = false;
  const bool in_fraction = cursor.lexing == Lexing::after_point || cursor.lexing == Lexing::fraction;
  if (cursor.lexing == Lexing::string || cursor.lexing == Lexing::escape) {
    text_ += static_cast<char>(byte);
    const bool is_special = cursor.lexing == Lexing::string && (byte == '\\' || byte == '"');
    cursor.lexing = !is_special ? Lexing::string : byte == '"' ? Lexing::between : Lexing::escape;
    // This is no JSON after all, but text that a tool call may have in its place.
    if (byte < ' ') cursor.frame = none;
  } else if (in_fraction && byte == '0') {
    ++cursor.held_zeros;
  } else if (in_fraction && byte >= '1' && byte <= '9') {
    if (std::exchange(cursor.lexing, Lexing::fraction) == Lexing::after_point) text_ += '.';
    text_.append(std::exchange(cursor.held_zeros, 0), '0') += static_cast<char>(byte);
  } else {
    cursor.lexing = byte == '"' ? Lexing::string : byte == '.' ? Lexing::after_point : Lexing::between;
    cursor.held_zeros = 0;
    repeats = follow_structure(cursor, byte);
  }
  if (cursor.frame == none) cursor.lexing = Lexing::between;
  cursor.text_size = static_cast<int32_t>(text_.size());
  cursor.state =
      repeats ? automaton_->step_unguarded(cursor.state, byte) : automaton_->step(cursor.state, byte);

  // A member that has left all earlier ones behind stays different. Only a comma begins a new one.
  if (!cursor.may_repeat && (byte != ',' || cursor.lexing != Lexing::between)) return cursor;
  cursor.may_repeat = false;
  for (int32_t frame = cursor.frame; frame != none && !cursor.may_repeat; frame = frames_[frame].parent)
    cursor.may_repeat = matches_earlier(frames_[frame], false);
  return cursor;
}

bool UniquenessTracker::follow_structure(Cursor& cursor, uint8_t byte) {
  if (byte == '.' || is_json_space(byte)) return false;
  if (byte == '[' || byte == '{') {
    text_ += static_cast<char>(byte);
    push_frame(cursor, {cursor.frame, byte == '{', automaton_->is_guarded(cursor.state, byte)});
    return false;
  }
  Frame frame = frames_[cursor.frame];
  const bool ends_member = frame.is_object ? byte == ':' : byte == ',' || byte == ']';
  const bool repeats = ends_member && matches_earlier(frame, true);
  if (ends_member && frame.guarded) {
    members_.push_back({frame.begin, static_cast<int32_t>(text_.size()), frame.last_member});
    frame.last_member = cursor.member_count++;
  }
  text_ += static_cast<char>(byte);
  if (byte == ']' || byte == '}') {
    cursor.frame = frame.parent;
  } else if (frame.guarded && (byte == ',' || byte == ':')) {
    frame.in_member = byte == ',';
    push_frame(cursor, frame);
  }
  return repeats;
}

void UniquenessTracker::push_frame(Cursor& cursor, Frame frame) {
  frame.begin = static_cast<int32_t>(text_.size());
  frames_.push_back(frame);
  cursor.frame = cursor.frame_count++;
}

bool UniquenessTracker::matches_earlier(const Frame& frame, bool whole) const {
  const std::string_view text = text_, current = text.substr(frame.begin);
  for (int32_t index = frame.last_member; frame.in_member && index != none;
       index = members_[index].previous) {
    const std::string_view earlier =
        text.substr(members_[index].begin, members_[index].end - members_[index].begin);
    if (whole ? earlier == current : earlier.starts_with(current)) return true;
  }
  return false;
}

bool UniquenessTracker::is_next(const Cursor& cursor, int byte) const {
  return automaton_->step(cursor.state, byte) != Automaton::dead && (*alphabet_)[byte] &&
         (cursor.lexing == Lexing::string || !is_json_space(byte));
}

bool UniquenessTracker::can_finish(const Cursor& cursor) {
  if (cursor.state == Automaton::dead || !cursor.may_repeat) return cursor.state != Automaton::dead;
  // A depth-first search along the earlier members, for a byte that leaves them all. A cursor on the stack
  // has the bytes after which a repetition is still possible, and which are yet to be tried.
  std::vector<std::pair<Cursor, std::string>> stack;
  for (Cursor current = cursor;;) {
    std::string deeper;
    bool has_next = false;
    for (int byte = 0; byte < first_marker_byte; ++byte) {
      if (!is_next(current, byte)) continue;
      has_next = true;
      const Cursor next = step(current, byte);
      if (next.state == Automaton::dead) continue;
      if (!next.may_repeat) return true;
      deeper += static_cast<char>(byte);
    }
    if (!has_next) return true;  // only alternatives without a guard are left
    stack.emplace_back(current, std::move(deeper));
    while (!stack.empty() && stack.back().second.empty()) stack.pop_back();
    if (stack.empty()) return false;
    current = step(stack.back().first, stack.back().second.back());
    stack.back().second.pop_back();
  }
}

Automaton::State UniquenessTracker::walk(Automaton::State state, std::string_view bytes) {
  cursor_.state = state;
  for (const char byte : bytes) {
    cursor_ = step(cursor_, byte);
    if (!can_finish(cursor_)) return Automaton::dead;
    if (cursor_.frame == none) cursor_ = {cursor_.state};
  }
  return cursor_.state;
}

std::vector<int32_t> UniquenessTracker::refused_tokens(Automaton::State state, MaskBuilder& tries) {
  cursor_.state = state;
  std::vector<int32_t> refused;
  std::vector<Cursor> by_depth = {cursor_};
  const auto search = [&](const TokenTrie& trie, bool only_while_repeating) {
    const auto visit = [&](int32_t depth, uint8_t byte) {
      by_depth.resize(depth);
      if (automaton_->step(by_depth.back().state, byte) == Automaton::dead) return TokenTrie::Verdict::skip;
      by_depth.push_back(step(by_depth.back(), byte));
      if (!can_finish(by_depth.back())) return TokenTrie::Verdict::collect;
      return only_while_repeating && !by_depth.back().may_repeat ? TokenTrie::Verdict::skip
                                                                 : TokenTrie::Verdict::descend;
    };
    trie.collect(visit, refused);
  };
  // A token can only be refused if it keeps to an earlier member, or begins a new member with a comma. Inside
  // a string, or outside any guarded container, a quote or a bracket must come before that comma.
  if (cursor_.may_repeat) search(tries.all_tokens(), true);
  search(tries.comma_tokens(cursor_.frame == none || cursor_.lexing == Lexing::string), false);
  return refused;
}

int64_t UniquenessTracker::count_members(const DistinctDemand& demand, GrammarBudget& budget) {
  cursor_.state = automaton_->state_at(demand.position);
  push_frame(cursor_, {.is_object = demand.of_keys, .guarded = true});
  // A breadth-first search. Each text in `found` is a whole member, and each in `begun` leads to another one.
  std::set<std::string> found;
  for (std::vector<UniquenessTracker> level = {*this}; !level.empty();) {
    std::set<std::string> begun;
    for (UniquenessTracker& tracker : std::exchange(level, {})) {
      const Cursor before = tracker.cursor_;
      budget.spend(8);
      for (int byte = 0; byte < first_marker_byte; ++byte) {
        if (!tracker.is_next(before, byte)) continue;
        budget.spend(4 + before.text_size / 8);
        UniquenessTracker next = tracker;
        const Cursor after = next.cursor_ = next.step(before, byte);
        if (before.frame == 0 && after.member_count > before.member_count) {
          found.insert(next.text_.substr(0, before.text_size));
        } else if (next.can_finish(after)) {
          begun.insert(next.text_.substr(0, after.text_size));
          level.push_back(std::move(next));
        }
      }
    }
    begun.insert(found.begin(), found.end());
    if (std::ssize(begun) >= demand.count) return std::ssize(begun);
  }
  return std::ssize(found);
}

void UniquenessTracker::check_demands(const Grammar& grammar, GrammarBuilder& builder) {
  if (builder.demands().empty()) return;
  Automaton automaton(grammar);
  for (const DistinctDemand& demand : builder.demands()) {
    if (grammar.is_dead(demand.position)) continue;
    const int64_t count =
        UniquenessTracker(automaton, builder.alphabet()).count_members(demand, builder.budget());
    if (count >= demand.count) continue;
    throw GrammarError(GrammarError::Kind::unsupported,
                       "it needs {} different {}, but only {} can be written", demand.count,
                       demand.of_keys ? "keys" : "items", count);
  }
}

}  // namespace infer_dist::text
