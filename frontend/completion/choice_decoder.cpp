#include "frontend/completion/choice_decoder.h"

#include <algorithm>

#include "frontend/chat/tool_calls.h"
#include "text/utf8.h"

namespace infer_dist::frontend {

void ChoiceDecoder::push(const CompletionRequest& request, Choice& choice) {
  const int32_t token = choice.tokens.back();
  const bool may_stop = std::ssize(choice.tokens) > request.min_tokens;
  const bool in_reasoning = choice.splitter && choice.splitter->is_inside();
  const std::string special = tokenizer_.is_special(token) ? tokenizer_.token_bytes(token) : "";
  // Stop strings do not apply inside reasoning, except for one that is exactly a special token: that is
  // markup, not part of the model's thoughts.
  if (may_stop && in_reasoning && token != request.reasoning->close_token && !special.empty() &&
      stops_.table().contains(special)) {
    ended_ = true;
    if (!request.include_stop_str_in_output) return;
  }

  std::string piece = decoder_.push(token);
  bool is_hidden = !special.empty() && request.skip_special_tokens;
  const ToolUse* tools = request.tool_use();
  if (is_hidden && !in_reasoning && tools != nullptr && std::ranges::count(tools->marker_tokens, token) > 0) {
    // Keep the marker in the text despite skip_special_tokens. The tool call parser needs it, and removes it.
    piece = decoder_.finish() + special;
    is_hidden = false;
  }
  characters_ += text::count_characters(piece);

  if (choice.splitter) piece = choice.splitter->push(token, std::move(piece), choice.text);
  if (may_stop && in_reasoning && !choice.splitter->is_inside()) {
    // A request that stops at the closing marker wants the reasoning alone.
    ended_ = ended_ || stops_.table().contains(request.reasoning->close_text);
  }
  if (!may_stop) {
    add_answer(request, choice, piece);
  } else {
    add_answer(request, choice,
               is_hidden && !in_reasoning ? stops_.push_hidden(special) : stops_.push(piece));
  }
}

void ChoiceDecoder::finish(const CompletionRequest& request, Choice& choice) {
  std::string piece = decoder_.finish();
  if (choice.splitter) piece = choice.splitter->finish(std::move(piece), choice.text);
  add_answer(request, choice, stops_.push(piece));
  add_answer(request, choice, stops_.finish());
  choice.stop_string = stops_.match();
}

void ChoiceDecoder::add_answer(const CompletionRequest& request, Choice& choice, std::string_view text) {
  if (ended_ || text.empty()) return;
  choice.text += text;
  const ToolUse* tools = request.tool_use();
  if (tools == nullptr || tools->parallel) return;
  const std::string_view answer = choice.parts().answer.value();
  if (const std::optional<size_t> end = end_of_first_call(answer, answer.size() - text.size(), *tools)) {
    choice.text.resize(choice.text.size() - (answer.size() - *end));
    ended_ = true;
  }
}

}  // namespace infer_dist::frontend
