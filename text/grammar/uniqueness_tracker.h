#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/mask_builder.h"

namespace infer_dist::text {

// Enforces what no grammar can: that an array's items, or an object's keys, all differ.
//
// The grammar marks the opening bracket of such a container as guarded, and also the delimiter after each
// member. It gives every member one spelling, up to white space and a fraction's trailing zeros. The tracker
// follows one sequence's JSON from that bracket on, and keeps the members' texts. After a repeated member,
// the automaton may take no guarded edge. While a member so far is a prefix of an earlier one, a search makes
// sure that it can still end differently, so no allowed token leads into a dead end.
class UniquenessTracker {
 public:
  // The automaton and the alphabet must outlive it.
  UniquenessTracker(Automaton& automaton, const Alphabet& alphabet)
      : automaton_(&automaton), alphabet_(&alphabet) {}

  // Like Automaton::walk, but also returns `dead` if a repetition is unavoidable after `bytes`.
  Automaton::State walk(Automaton::State state, std::string_view bytes);
  // Tokens for which `walk` would return `dead`, among them all that the automaton alone allows.
  std::vector<int32_t> refused_tokens(Automaton::State state, MaskBuilder& tries);

  // Throws GrammarError unless each guarded container can get as many distinct members as it needs.
  static void check_demands(const Grammar& grammar, GrammarBuilder& builder);

 private:
  static constexpr int32_t none = -1;

  // An open container. Frames and members never change, so that a Cursor can be copied to try a byte.
  struct Frame {
    int32_t parent = none;
    bool is_object = false, guarded = false;
    bool in_member = true;       // false in an object's value, since only its keys are compared
    int32_t begin = 0;           // of the current member in `text_`
    int32_t last_member = none;  // of the earlier ones
  };
  struct Member {
    int32_t begin, end, previous;
  };
  enum class Lexing : uint8_t { between, string, escape, after_point, fraction };
  struct Cursor {
    Automaton::State state = Automaton::dead;
    int32_t frame = none;
    // How much of `text_`, `frames_` and `members_` is this cursor's. A step from it overwrites the rest, so
    // cursors must be used depth first.
    int32_t text_size = 0, frame_count = 0, member_count = 0;
    Lexing lexing = Lexing::between;
    int32_t held_zeros = 0;   // a fraction's last zeros, which join the text only if another digit follows
    bool may_repeat = false;  // in some open container, the current member is a prefix of an earlier one
  };

  Cursor step(Cursor cursor, uint8_t byte);
  // Updates the frames for a byte outside strings. Returns whether it ends a repeated member.
  bool follow_structure(Cursor& cursor, uint8_t byte);
  void push_frame(Cursor& cursor, Frame frame);
  // Whether the frame's current member equals an earlier one, or, unless `whole`, begins one.
  bool matches_earlier(const Frame& frame, bool whole) const;
  bool can_finish(const Cursor& cursor);
  // Whether a search should try the byte. White space is never needed inside a guarded container.
  bool is_next(const Cursor& cursor, int byte) const;
  int64_t count_members(const DistinctDemand& demand, GrammarBudget& budget);

  Automaton* automaton_;
  const Alphabet* alphabet_;
  Cursor cursor_;
  std::string text_;  // without white space between JSON's tokens
  std::vector<Frame> frames_;
  std::vector<Member> members_;
};

}  // namespace infer_dist::text
