// An input is a job's file of requests, in any of its forms.

#include <memory>
#include <nlohmann/json.hpp>

#include "frontend/job/result_line.h"
#include "tests/frontend/io/input_encodings.h"
#include "tests/fuzz/fuzz_target.h"
#include "tests/fuzz/memory_file.h"
#include "tests/text/fixtures.h"
#include "text/chat/chat_template.h"

namespace infer_dist {
namespace {

constexpr std::string_view request_seed =
    R"({"custom_id": "a\u00e9", "method": "POST", "url": "/v1/completions", "body": {"prompt": ["Hi"], "n": 2}})"
    "\r\n\n"
    R"({"id": 7.5e1, "prompt": [1, 2], "stop": ["x"], "stop_token_ids": [3], "metadata": {"a": [1, "]"]}})"
    "\n"
    R"({"prompt": "a b", "echo": true, "logprobs": 2, "logprob_start_len": 1, "truncate_prompt_tokens": -1,)"
    R"( "seed": -1, "top_k": 3, "top_p": 0.5, "min_p": 0.1, "max_tokens": 8.0, "best_of": 1, "other": null})";

constexpr std::string_view chat_seed =
    R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "Is it long, or is it not?"}]},)"
    R"( {"role": "assistant", "reasoning": "r", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}],)"
    R"( "tools": [{"name": "f"}], "tool_choice": "required", "truncate_prompt_tokens": 60, "echo": true,)"
    R"( "chat_template_kwargs": {"opening": 1}, "continue_final_message": true, "logprobs": true})";

constexpr auto scoring_seed =
    R"({"prompt": "It is ", "score_choices": ["a", "a b", "\u00e9"], "truncate_prompt_tokens": -1})"
    "\n"
    R"({"messages": [{"role": "user", "content": "Is it long, or is it not?"}], "score_prompt": {"stride": 9}})";

void fuzz_request_line(const frontend::InputLine& text, const frontend::ModelContext& context) {
  const engine::GeneratorLimits limits{.vocabulary_size = context.tokenizer->size(), .context_length = 64};
  const frontend::RequestLine line(text);
  frontend::RequestError error(frontend::error_codes::engine_crashed, "{}", line.unknown_fields().size());
  try {
    const frontend::CompletionRequest request = line.request(context, limits);
    require_property(!request.prompt.empty() && request.max_tokens >= 0 &&
                         request.context_needed() <= limits.context_length,
                     "a request fits the context");
    for (const int32_t token : request.prompt)
      require_property(0 <= token && token < limits.vocabulary_size, "a prompt's ids are in the vocabulary");
  } catch (const frontend::RequestError& refusal) {
    error = refusal;
  }
  // An error's result holds all that is copied from the line: its id, its metadata and the message.
  const std::string result =
      frontend::completion_result(line.label(), {"model"}, frontend::Completion(error)).text;
  require_property(result.find_first_of("\r\n") == result.size() - 1 && nlohmann::json::accept(result),
                   "a result is one line of JSON");
  const std::optional<frontend::ResultSummary> summary = frontend::summarize_result(result);
  require_property(
      summary && summary->line == text.number && summary->id == frontend::result_id(line.label()),
      "a result can be read back");
}

}  // namespace

FuzzTarget requests_fuzz_target() {
  const auto tokenizer = std::make_shared<const text::Tokenizer>(text::tiny_tokenizer("llama3"));
  const frontend::ModelContext context{
      .tokenizer = tokenizer.get(),
      .chat = frontend::make_chat_context({"tests/fixtures/templates/chat.jinja"}, {}, tokenizer.get())};
  const auto run = [tokenizer, context](std::string_view input) {
    const MemoryFile file(input);
    frontend::LineReader reader(file.path());
    for (; const frontend::InputLine* line = reader.peek(frontend::LineReader::wait_forever); reader.pop()) {
      require_property(line->number > reader.digest().last_line, "line numbers rise");
      fuzz_request_line(*line, context);
    }
    require_property(reader.at_end(), "a file is read to its end");
    require_property(frontend::decode_in_pieces(input, 1 + input.size() % 7) ==
                         frontend::decode_in_pieces(input, input.size()),
                     "a pipe's pace changes nothing");
  };
  const std::string wide =
      frontend::utf16_bytes(u"\ufeff[\r\n {\"prompt\": \"\U0001F642\"},\r\n 1\r\n]", false);
  return {{std::string(request_seed), std::string(chat_seed), scoring_seed,
           read_file("examples/requests.jsonl"), wide, frontend::gzipped(wide),
           frontend::gzipped(request_seed.substr(0, 50)) + frontend::gzipped(request_seed.substr(50)),
           frontend::utf16_bytes(u"{\"prompt\": [1]}\n", true),
           R"([{"prompt": "\\\"]", "stop": ["a"]}, null] [])"},
          run};
}

}  // namespace infer_dist
