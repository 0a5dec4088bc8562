#include "frontend/table/result_columns.h"

#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

std::string_view result_member(std::string_view object, std::string_view key) {
  return json_member(object, key, unescape_json_string);
}

// Splits a compact JSON list of objects or of numbers.
std::vector<std::string_view> split_result_list(std::string_view list) {
  std::vector<std::string_view> items;
  while (list.size() > 2) {
    list.remove_prefix(1);  // the bracket or a comma
    items.push_back(list.starts_with('{') ? up_to_closing_bracket(list)
                                          : list.substr(0, list.find_first_of(",]")));
    list.remove_prefix(items.back().size());
  }
  return items;
}

// "code: message" as JSON. The message loses its line number, since it now stands in the row that it is
// about.
std::string error_cell(std::string_view error) {
  if (error == "null") return {};
  const std::string message = unescape_json_string(result_member(error, "message"));
  std::string json;
  append_json_string(json,
                     unescape_json_string(result_member(error, "code")) + message.substr(message.find(':')));
  return json;
}

}  // namespace

// The JSON texts that a sample's columns are taken from. A failed request has only `index` and `error`.
struct ResultColumns::Sample {
  int64_t index = 0;
  std::string error;
  std::string_view body;
  std::string_view usage;
  std::string_view choice;
  std::string_view message;  // empty unless it is a chat
  std::string_view completion_tokens;
};

ResultColumns::ResultColumns(const ModelContext& model, const std::set<std::string>& input_columns) {
  using Kind = ColumnType::Kind;
  using Name = std::string_view;
  const nlohmann::json& fields = model.defaults.fields.object();
  const auto asks = [&](Name field) {
    return Field::of(fields, field) && Field::of(fields, field).value() != false;
  };
  const auto add = [&](const ColumnType& type, decltype(Column::read) read) {
    Column& column = columns_.emplace_back(Column{.read = read, .name = type.name});
    std::string& name = type_.children.emplace_back(type).name;
    for (int suffix = 2; input_columns.contains(name); ++suffix)
      name = fmt::format("{}_{}", type.name, suffix);
    if (name != type.name) remark_ += fmt::format("{}{} is {}", remark_.empty() ? "" : ", ", type.name, name);
    append_json_string(column.key, name);
  };
  const auto of_choice = [](const Sample& sample, Name name) {
    return std::string(result_member(sample.choice, name));
  };
  const auto of_message = [](const Sample& sample, Name name) {
    return std::string(result_member(sample.message, name));
  };

  if (asks("n")) samples_ = Field::of(fields, "n").integer(1);
  if (samples_ > 1)
    add({"sample", Kind::integer}, [](const Sample& sample, Name) { return std::to_string(sample.index); });
  add({"output", Kind::string}, [](const Sample& sample, Name) {
    return std::string(sample.message.empty() ? result_member(sample.choice, "text")
                                              : result_member(sample.message, "content"));
  });
  if (model.chat.reasoning) add({"reasoning", Kind::string}, of_message);
  if (asks("tools")) add({"tool_calls", Kind::json}, of_message);
  if (asks("score_choices")) {
    const ColumnType score{"",
                           Kind::object,
                           {{"text", Kind::string},
                            {"logprob", Kind::real},
                            {"tokens", Kind::integer},
                            {"probability", Kind::real}}};
    add({"scores", Kind::list, {score}}, of_choice);
  }
  if (asks("score_prompt")) {
    add({"logprob", Kind::real}, of_choice);
    add({"scored_tokens", Kind::integer}, of_choice);
  }
  if (asks("logprobs")) add({"logprobs", Kind::json}, of_choice);
  if (asks("prompt_logprobs")) {
    add({"prompt_logprobs", Kind::json}, [](const Sample& sample, Name name) {
      return std::string(result_member(sample.message.empty() ? sample.choice : sample.body, name));
    });
  }
  if (asks("return_token_ids")) {
    add({"token_ids", Kind::list, {{"", Kind::integer}}}, of_choice);
    add({"prompt_token_ids", Kind::list, {{"", Kind::integer}}}, of_choice);
  }
  add({"finish_reason", Kind::string}, of_choice);
  add({"prompt_tokens", Kind::integer},
      [](const Sample& sample, Name name) { return std::string(result_member(sample.usage, name)); });
  if (asks("truncate_prompt_tokens")) {
    add({"truncated_prompt_tokens", Kind::integer}, [](const Sample& sample, Name name) {
      const std::string_view count = result_member(sample.body, name);
      return std::string(count.empty() && sample.error.empty() ? "0" : count);
    });
  }
  add({"completion_tokens", Kind::integer},
      [](const Sample& sample, Name) { return std::string(sample.completion_tokens); });
  add({"error", Kind::string}, [](const Sample& sample, Name) { return sample.error; });
  if (!remark_.empty()) remark_ = "the input has columns with the names of results, so the new " + remark_;
}

std::vector<std::string> ResultColumns::rows(std::string_view result) const {
  Sample sample{.error = error_cell(result_member(result, "error")),
                .body = result_member(result_member(result, "response"), "body")};
  sample.usage = result_member(sample.body, "usage");
  const std::vector<std::string_view> choices = split_result_list(result_member(sample.body, "choices"));
  const std::vector<std::string_view> lengths =
      samples_ > 1 ? split_result_list(result_member(result, "sample_tokens"))
                   : std::vector{result_member(sample.usage, "completion_tokens")};
  if (sample.error.empty() && (std::ssize(choices) != samples_ || std::ssize(lengths) != samples_))
    throw Error("a result has {} samples instead of {}", choices.size(), samples_);

  std::vector<std::string> rows;
  for (; sample.index < samples_; ++sample.index) {
    if (sample.error.empty()) {
      sample.choice = choices[sample.index];
      sample.message = result_member(sample.choice, "message");
      sample.completion_tokens = lengths[sample.index];
    }
    std::string& row = rows.emplace_back();
    for (const Column& column : columns_) {
      const std::string value = column.read(sample, column.name);
      row += fmt::format("{}{}:{}", row.empty() ? '{' : ',', column.key, value.empty() ? "null" : value);
    }
    row += '}';
  }
  return rows;
}

}  // namespace infer_dist::frontend
