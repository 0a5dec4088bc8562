#pragma once

#include "frontend/chat/chat_reply.h"
#include "frontend/completion/completion_body.h"

namespace infer_dist::frontend {

// Formats a request's completions as server-sent events. Concatenated, the deltas equal the non-streaming
// response.
class CompletionStream {
 public:
  CompletionStream(BodyHeader header, size_t prompts, bool shows_usage)
      : header_(std::move(header)), shows_usage_(shows_usage), cursors_(prompts) {}

  // Appends an event for each choice with new output. The completion must not have an error.
  void append_updates(std::string& events, size_t prompt, const Completion& completion);
  // Appends the usage event, if the client asked for it. Call it once all completions have finished.
  void append_end(std::string& events, std::span<const Completion> completions) const;

 private:
  // How much of a choice has been sent.
  struct Cursor {
    size_t tokens = 0;
    size_t text = 0;
    int64_t echoed_characters = 0;
    bool begun = false;
    bool finished = false;
    ReplyDeltas reply;
  };

  void begin_event(std::string& events, bool chat) const;
  void append_choice(std::string& events, const Completion& completion, size_t index, int64_t shown_index,
                     Cursor& cursor) const;

  BodyHeader header_;
  bool shows_usage_;
  std::vector<std::vector<Cursor>> cursors_;  // indexed by prompt, then by choice
};

}  // namespace infer_dist::frontend
