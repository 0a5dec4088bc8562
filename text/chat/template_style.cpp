#include "text/chat/template_style.h"

#include "text/jinja/characters.h"
#include "text/jinja/error.h"
#include "text/jinja/json.h"

namespace infer_dist::text {
namespace {

// The sample chats contain words in capitals, which the probes look for in the rendered prompt.
constexpr std::string_view sample_question = R"({"role": "user", "content": "SAMPLE_QUESTION"})";
constexpr std::string_view sample_parts = R"([{"text": "SAMPLE_PART_1"}, {"text": "SAMPLE_PART_2"}])";

bool has_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The text between the two words. Empty unless both occur, in this order.
std::string_view text_between(std::string_view text, std::string_view first, std::string_view second) {
  const size_t found = text.find(first);
  if (found == std::string_view::npos) return {};
  text.remove_prefix(found + first.size());
  return has_text(text, second) ? text.substr(0, text.find(second)) : std::string_view();
}

// These two return the JSON messages of a sample chat. `content` is the JSON for one message's content.
std::string chat_beginning_with(std::string_view role, std::string_view content) {
  return fmt::format(R"({{"role": "{}", "content": {}}}, {})", role, content, sample_question);
}

std::string chat_with_reply(std::string_view content) {
  return fmt::format(
      R"({}, {{"role": "assistant", "content": {}}}, {{"role": "user", "content": "SAMPLE_NEXT"}})",
      sample_question, content);
}

// A sample chat with a tool call and its result. `members` are added to the calling message. The id has nine
// characters, as Mistral's templates demand.
std::string chat_with_call(std::string_view members = "", std::string_view result = R"("SAMPLE_RESULT")") {
  return fmt::format(R"({}, {{"role": "assistant", {} "tool_calls": [{{"id": "sample123", "type": "function",
      "function": {{"name": "SAMPLE_FUNCTION", "arguments": {{"key": "SAMPLE_ARGUMENT"}}}}}}]}},
      {{"role": "tool", "tool_call_id": "sample123", "name": "SAMPLE_FUNCTION", "content": {}}})",
                     sample_question, members, result);
}

struct StyleFinder {
  const StyledRenderer& render;
  TemplateStyle style;

  // Renders under the style found so far. Returns "" if the template fails.
  std::string prompt_of(std::string_view messages, std::string_view documents = "null") const try {
    jinja::Arena arena;
    const jinja::Value list = jinja::read_json(arena, fmt::format("[{}]", messages)).value();
    return render(
        {.messages = read_messages(arena, list), .documents = jinja::read_json(arena, documents).value()},
        style);
  } catch (const jinja::TemplateError&) {
    return {};
  }

  // Sets `needs_list`, a member of `style`, if the template fails without it and works with it.
  void try_tools_list(bool& needs_list, std::string_view documents) const {
    if (!prompt_of(sample_question, documents).empty()) return;
    needs_list = true;
    needs_list = !prompt_of(sample_question, documents).empty();
  }

  void probe_tool_calls() {
    for (const bool null_content : {false, true}) {
      for (const bool as_text : {false, true}) {
        style.null_content_beside_calls = null_content;
        style.arguments_as_text = as_text;
        if (has_text(prompt_of(chat_with_call()), "SAMPLE_ARGUMENT")) return;
      }
    }
    style.null_content_beside_calls = style.arguments_as_text = false;
  }

  // Sets `text_apart_from_calls` if the template drops the text or the call of a message with both, but shows
  // both once the message is split.
  void try_text_apart_from_calls() {
    const auto shows_both = [&] {
      const std::string prompt = prompt_of(chat_with_call(R"("content": "SAMPLE_TEXT",)"));
      return has_text(prompt, "SAMPLE_TEXT") && has_text(prompt, "SAMPLE_ARGUMENT");
    };
    if (shows_both()) return;
    style.text_apart_from_calls = true;
    style.text_apart_from_calls = shows_both();
  }

  // Tests whether a role's content may be a list of parts. A template that expects a string fails on a list,
  // skips it, shows only its first part, or prints it in Python or JSON syntax.
  void try_parts(const std::string& role, std::string_view messages) {
    style.roles_with_parts.insert(role);
    const std::string prompt = prompt_of(messages);
    const std::string_view gap = text_between(prompt, "SAMPLE_PART_1", "SAMPLE_PART_2");
    const bool shows_both = has_text(prompt, "SAMPLE_PART_1") && has_text(prompt, "SAMPLE_PART_2");
    if (!shows_both || has_text(gap, "'text'") || has_text(gap, R"("text")"))
      style.roles_with_parts.erase(role);
  }

  void find_turn_markup() {
    const std::string turns = prompt_of(chat_with_reply(R"("SAMPLE_REPLY")"));
    style.markup.before_user = text_between(turns, "SAMPLE_REPLY", "SAMPLE_NEXT");
    style.markup.after_user = jinja::strip(text_between(turns, "SAMPLE_QUESTION", "SAMPLE_REPLY"));
    style.markup.elsewhere =
        text_between(prompt_of(chat_beginning_with("system", R"("a")")), "", "SAMPLE_QUESTION");
    style.markup.elsewhere += text_between(prompt_of(chat_with_call()), "SAMPLE_ARGUMENT", "SAMPLE_RESULT");
  }
};

}  // namespace

bool TurnMarkup::has_token(std::string_view token, bool special) const {
  // Ordinary words and runs of white space, which some vocabularies have as added tokens, are never markup.
  if (!special && !token.starts_with('<') && !token.starts_with('[')) return false;
  // Only the first token after a user's text counts, since what follows may include <think>, which is no turn
  // marker.
  return has_text(before_user, token) || after_user.starts_with(token) ||
         (special && has_text(elsewhere, token));
}

TemplateStyle find_template_style(const jinja::Template& source, const StyledRenderer& render) {
  StyleFinder finder{render};
  TemplateStyle& style = finder.style;
  style.reads_call_ids = source.mentions("tool_call_id");
  finder.try_tools_list(style.needs_tools_list, "null");
  finder.try_tools_list(style.needs_tools_list_beside_documents, R"([{"title": "a", "text": "b"}])");
  // Require the template to mention the role. Many print any role's name, even one that their model has never
  // seen.
  if (source.mentions("developer")) {
    style.knows_developer = true;
    style.knows_developer =
        has_text(finder.prompt_of(chat_beginning_with("developer", R"("SAMPLE_RULE")")), "SAMPLE_RULE");
  }
  finder.probe_tool_calls();
  finder.try_text_apart_from_calls();
  style.rejects_reasoning_beside_text_and_calls =
      finder.prompt_of(chat_with_call(R"("content": "a", "reasoning": "b",)")).empty() &&
      !finder.prompt_of(chat_with_call(R"("content": "a",)")).empty();

  finder.try_parts("system", chat_beginning_with("system", sample_parts));
  if (style.knows_developer) finder.try_parts("developer", chat_beginning_with("developer", sample_parts));
  finder.try_parts("user", fmt::format(R"({{"role": "user", "content": {}}})", sample_parts));
  finder.try_parts("assistant", chat_with_reply(sample_parts));
  finder.try_parts("tool", chat_with_call("", sample_parts));
  finder.find_turn_markup();
  return std::move(style);
}

}  // namespace infer_dist::text
