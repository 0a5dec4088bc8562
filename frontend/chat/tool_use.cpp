#include "frontend/chat/tool_use.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request.h"
#include "frontend/protocol/request_error.h"
#include "text/grammar/structure.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

// The "function" member of a tool or a `tool_choice`. As in transformers, that wrapper may be left out.
const nlohmann::json* function_of(const nlohmann::json& tool) {
  const Field function = Field::of(tool, "function");
  return function ? &function.value() : &tool;
}

// `text` is the tool's raw JSON, which preserves the order of its schema's properties.
Tool read_tool(const nlohmann::json& given, std::string_view text, size_t index) {
  const nlohmann::json& function = *function_of(given);
  const Field name = Field::of(function, "name"), parameters = Field::of(function, "parameters");
  if (!name)
    throw RequestError(error_codes::invalid_request, "tools[{}] must be a function with a name", index);
  if (&function != &given) text = json_member(text, "function", unescape_json_string);
  const bool has_parameters = parameters && !parameters.value().empty();
  return {.name = name.string(),
          .parameters = std::string(has_parameters ? json_member(text, "parameters", unescape_json_string)
                                                   : R"({"properties": {}})"),
          .index = index,
          .strict = Field::of(function, "strict").boolean_or(false)};
}

std::vector<Tool> read_tools(const RequestBody& body) {
  const Field list = Field::of(body.fields, "tools");
  if (!list) return {};
  if (!list.value().is_array()) list.refuse("a list");
  std::vector<Tool> tools;
  std::string_view rest = json_member(body.text, "tools", unescape_json_string).substr(1);
  for (const nlohmann::json& given : list.value()) {
    const std::string_view text = up_to_closing_bracket(rest);
    rest.remove_prefix(text.size());
    tools.push_back(read_tool(given, text, tools.size()));
  }
  return tools;
}

}  // namespace

std::optional<ToolUse> read_tool_use(const RequestBody& body, const ModelContext& context) {
  const bool parallel = Field::of(body.fields, "parallel_tool_calls").boolean_or(true);
  const Field choice = Field::of(body.fields, "tool_choice");
  if (choice && choice.value() == "none") return std::nullopt;
  ToolUse use{.tools = read_tools(body), .format = context.chat.call_format, .parallel = parallel};
  if (choice && choice.value() != "auto") {
    use.required = true;
    if (const Field name = Field::of(*function_of(choice.value()), "name")) use.named = name.string();
    const bool can_be_met = use.named ? std::ranges::count(use.tools, *use.named, &Tool::name) > 0
                                      : choice.value() == "required" && !use.tools.empty();
    if (!can_be_met) choice.refuse(R"("auto" or "none", or with tools "required" or one of their functions)");
  }
  if (use.tools.empty()) return std::nullopt;
  if (use.format == nullptr) return use;
  for (const std::string_view marker : use.format->markers) {
    if (const std::optional<int32_t> token = context.tokenizer->find_token(marker))
      use.marker_tokens.push_back(*token);
  }
  return use;
}

std::string call_structure(const ToolUse& use, const text::Tokenizer& tokenizer) {
  std::vector<Tool> tools;
  for (const Tool& tool : use.tools) {
    if (use.named && tool.name != *use.named) continue;
    tools.push_back(tool);
    if (!use.required && !tool.strict) tools.back().parameters = "true";
  }
  return use.format->structure(tools, use.parallel && !use.named, tokenizer).json();
}

}  // namespace infer_dist::frontend
