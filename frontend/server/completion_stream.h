#pragma once

#include "frontend/chat/chat_reply.h"
#include "frontend/completion/completion_body.h"

namespace infer_dist {

// A request's completions as server-sent events, whose parts add up to what its body would hold.
class CompletionStream {
 public:
  CompletionStream(BodyHeader header, size_t prompts, bool shows_usage)
      : header_(std::move(header)), shows_usage_(shows_usage), cursors_(prompts) {}

  // An event for each choice that has something new. The completion has no error.
  void append_updates(std::string& events, size_t prompt, const Completion& completion);
  // After the news of all.
  void append_end(std::string& events, std::span<const Completion> completions) const;

 private:
  // What has been sent of a choice.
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
  std::vector<std::vector<Cursor>> cursors_;  // by prompt and choice
};

}  // namespace infer_dist
