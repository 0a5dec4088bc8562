#include "frontend/server/completion_stream.h"

#include "frontend/completion/choice_tokens.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {

void CompletionStream::begin_event(std::string& events, bool chat) const {
  events += "data: ";
  begin_body(events, header_, chat ? "chat.completion.chunk" : "text_completion");
}

void CompletionStream::append_choice(std::string& events, const Completion& completion, size_t index,
                                     int64_t shown_index, Cursor& cursor) const {
  const CompletionRequest& request = completion.request();
  const Choice& choice = completion.choices()[index];
  const EchoedPrompt echo = cursor.begun ? EchoedPrompt() : echo_prompt(request, completion.tokenizer());
  if (!cursor.begun) cursor.echoed_characters = echo.characters;
  std::string_view finish_reason = choice.finish_reason;
  events += fmt::format(R"({{"index":{},"{}":)", shown_index, request.chat ? "delta" : "text");
  if (request.chat) {
    finish_reason = cursor.reply.append(events, completion, index, call_seed(header_, index));
  } else {
    append_json_string(events, echo.text + choice.text.substr(cursor.text));
  }
  append_choice_rest(events, completion, {echo, choice, cursor.tokens, cursor.echoed_characters},
                     finish_reason, !cursor.begun);
  cursor.tokens = choice.tokens.size();
  cursor.text = choice.text.size();
  cursor.begun = true;
  cursor.finished = !finish_reason.empty();
}

void CompletionStream::append_updates(std::string& events, size_t prompt, const Completion& completion) {
  const CompletionRequest& request = completion.request();
  std::vector<Cursor>& cursors = cursors_[prompt];
  cursors.resize(completion.choices().size());
  // Wait until the first choice has scored the whole prompt, since every choice's first event may show those
  // scores.
  if (request.score_from &&
      std::ssize(completion.prompt_scores()) < std::ssize(request.prompt) - *request.score_from)
    return;
  for (size_t index = 0; index < cursors.size(); ++index) {
    const Choice& choice = completion.choices()[index];
    Cursor& cursor = cursors[index];
    if (cursor.finished || (choice.tokens.size() == cursor.tokens && choice.finish_reason.empty())) continue;
    begin_event(events, request.chat.has_value());
    events += '[';
    append_choice(events, completion, index, static_cast<int64_t>(prompt * request.samples + index), cursor);
    events += shows_usage_ ? "],\"usage\":null}\n\n" : "]}\n\n";
  }
}

void CompletionStream::append_end(std::string& events, std::span<const Completion> completions) const {
  if (!shows_usage_) return;
  begin_event(events, completions.front().request().chat.has_value());
  events += "[]";
  end_body(events, completions);
  events += "\n\n";
}

}  // namespace infer_dist::frontend
