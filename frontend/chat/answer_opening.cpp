#include "frontend/chat/answer_opening.h"

#include <algorithm>

#include "core/base/format.h"
#include "frontend/protocol/request_error.h"
#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::frontend {
namespace {

// Renders a sample question, and returns parts of the template's text after it. A part is unset if the
// template fails on the sample or leaves some of it out.
struct OpeningProbe {
  using Part = std::optional<std::string>;

  const text::ChatTemplate& chat_template;
  const text::Chat& chat;
  int64_t now;
  std::optional<bool> enable_thinking;  // overrides the chat's variable

  Part to_end_of_turn() const { return after_question("", false); }
  Part to_end_of_prompt() const { return after_question("", true); }
  Part to_reply() const { return to_reply_with(""); }
  // Contains SAMPLE_THOUGHT if the template shows reasoning.
  Part to_reply_after_reasoning() const {
    return to_reply_with(R"(, "reasoning_content": "SAMPLE_THOUGHT")");
  }

  Part to_reply_with(std::string_view members) const {
    const Part rest = after_question(
        fmt::format(R"(, {{"role": "assistant", "content": "SAMPLE_REPLY"{}}})", members), false);
    const size_t reply = rest ? rest->find("SAMPLE_REPLY") : std::string::npos;
    if (!rest || reply == std::string::npos) return {};
    return rest->substr(0, reply);
  }

  Part after_question(std::string_view more_messages, bool add_generation_prompt) const try {
    constexpr std::string_view question = "SAMPLE_QUESTION";
    const std::string messages =
        fmt::format(R"([{{"role": "user", "content": "{}"}}{}])", question, more_messages);
    text::jinja::Arena arena;
    // The override goes first, because the first definition of a name wins.
    std::vector<text::jinja::Value> variables;
    if (enable_thinking)
      variables = {text::jinja::Value::string("enable_thinking"),
                   text::jinja::Value::boolean(*enable_thinking)};
    variables.insert(variables.end(), chat.variables.begin(), chat.variables.end());
    const std::string whole = chat_template.render(
        {.messages = text::read_messages(arena, text::jinja::read_json(arena, messages).value()),
         .tools = chat.tools,
         .variables = variables,
         .add_generation_prompt = add_generation_prompt,
         .documents = chat.documents},
        now);
    const size_t found = whole.rfind(question);
    if (found == std::string::npos) return {};
    return whole.substr(found + question.size());
  } catch (const text::jinja::TemplateError&) {
    return {};
  }
};

size_t common_prefix_bytes(std::string_view one, std::string_view other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

// What `asked` still lacks to end its reasoning block and begin the reply. Unset unless the template shows a
// reply's reasoning, and `asked` reaches the place where that begins.
std::optional<std::string> rest_of_reasoning_block(const OpeningProbe& probe, std::string_view asked) {
  constexpr std::string_view thought = "SAMPLE_THOUGHT";
  const std::string reasoned = probe.to_reply_after_reasoning().value_or("");
  const size_t found = reasoned.find(thought);
  if (found == std::string::npos) return {};
  const std::string_view opening = text::jinja::strip_right(std::string_view(reasoned).substr(0, found));
  std::string closing = reasoned.substr(found + thought.size());
  const std::string_view marker = text::jinja::strip(closing);
  if (marker.empty() || !asked.starts_with(opening)) return {};

  const std::string_view written = text::jinja::strip(asked.substr(opening.size()));
  if (written.find(marker) != std::string_view::npos) return "";
  if (written.empty() || !marker.starts_with(written)) return closing;
  return closing.substr(closing.find(written) + written.size());
}

// Whether the generation prompt ends in `extra` because enable_thinking is false, and otherwise would not.
bool turns_thinking_off(OpeningProbe probe, std::string_view extra) {
  const auto has_extra = [&](bool enable_thinking) {
    probe.enable_thinking = enable_thinking;
    return probe.to_end_of_prompt().value_or("").ends_with(extra);
  };
  return has_extra(false) && !has_extra(true);
}

}  // namespace

AnswerOpening::AnswerOpening(const text::ChatTemplate& chat_template, const text::Chat& chat, int64_t now) {
  const OpeningProbe probe{chat_template, chat, now};
  const OpeningProbe::Part asked = probe.to_end_of_prompt();
  const OpeningProbe::Part answered = probe.to_reply();
  if (!asked || !answered || asked == answered) return;

  // Leave out the end of the user's turn, since a chat may also end in a tool's result. Some templates write
  // their generation prompt unasked, and then the two cannot be told apart.
  const size_t shared = common_prefix_bytes(*asked, *answered);
  const size_t turn_end = common_prefix_bytes(*asked, probe.to_end_of_turn().value_or(""));
  generation_prompt_ = asked->substr(turn_end < asked->size() ? std::min(turn_end, shared) : 0);

  const std::string_view extra = std::string_view(*asked).substr(shared);
  const std::string_view ending = text::jinja::strip(*asked);
  if (extra.empty()) {
    added_ = answered->substr(shared);
  } else if (std::optional<std::string> rest = rest_of_reasoning_block(probe, *asked)) {
    added_ = std::move(*rest);
  } else if (ending.ends_with("<think>") || ending.ends_with("</think>") ||
             (!answered->empty() && asked->ends_with(*answered))) {
    // `apply` closes <think>, and in the other two cases the answer comes next.
  } else if (shared < answered->size()) {
    // A reply has a marker of its own, which takes the place of the generation prompt's.
    dropped_bytes_ = extra.size();
    added_ = answered->substr(shared);
  } else if (!text::jinja::strip(extra).empty() && !turns_thinking_off(probe, extra)) {
    unclosed_ = extra;
  }
}

void AnswerOpening::apply(text::ChatPrompt& prompt) const {
  if (unclosed_ && prompt.text.ends_with(*unclosed_)) {
    throw RequestError(
        error_codes::unsupported_request,
        "score_choices cannot tell where the answer begins: the chat template ends the prompt "
        "with {}, which may open a reasoning block, and does not show how to close it. Turn "
        "reasoning off in chat_template_kwargs, or end messages with an assistant message that "
        "holds what precedes the answer, and set continue_final_message",
        quote(*unclosed_));
  }
  if (prompt.text.ends_with(generation_prompt_)) {
    const size_t kept = prompt.text.size() - dropped_bytes_;
    prompt.text.resize(kept);
    std::erase_if(prompt.untrusted, [&](const auto& span) { return span.begin >= kept; });
    for (auto& span : prompt.untrusted) span.end = std::min(span.end, kept);
    prompt.text += added_;
  }
  // Templates such as DeepSeek-R1's open this block, but drop the reasoning of a given reply.
  if (text::jinja::strip_right(prompt.text).ends_with("<think>")) prompt.text += "\n</think>\n\n";
}

}  // namespace infer_dist::frontend
