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

void fuzz_request_line(const InputLine& text, const ModelContext& context) {
  const GeneratorLimits limits{.vocabulary_size = context.tokenizer->size(), .context_length = 64};
  const RequestLine line(text);
  RequestError error(error_codes::engine_crashed, "{}", line.unknown_fields().size());
  try {
    const CompletionRequest request = line.request(context, limits);
    require_property(!request.prompt.empty() && request.max_tokens >= 0 &&
                         std::ssize(request.prompt) + request.max_tokens <= limits.context_length,
                     "a request fits the context");
    for (const int32_t token : request.prompt)
      require_property(0 <= token && token < limits.vocabulary_size, "a prompt's ids are in the vocabulary");
  } catch (const RequestError& refusal) {
    error = refusal;
  }
  // An error's result holds all that is copied from the line: its id, its metadata and the message.
  const std::string result = completion_result(line.label(), {"model"}, Completion(error)).text;
  require_property(result.find_first_of("\r\n") == result.size() - 1 && nlohmann::json::accept(result),
                   "a result is one line of JSON");
  const std::optional<ResultSummary> summary = summarize_result(result);
  require_property(summary && summary->line == text.number && summary->id == result_id(line.label()),
                   "a result can be read back");
}

}  // namespace

FuzzTarget requests_fuzz_target() {
  const auto tokenizer = std::make_shared<const Tokenizer>(tiny_tokenizer("llama3"));
  const ModelContext context{
      .tokenizer = tokenizer.get(),
      .chat = make_chat_context({"tests/fixtures/templates/chat.jinja"}, {}, tokenizer.get())};
  const auto run = [tokenizer, context](std::string_view input) {
    const MemoryFile file(input);
    LineReader reader(file.path());
    for (; const InputLine* line = reader.peek(LineReader::wait_forever); reader.pop()) {
      require_property(line->number > reader.digest().last_line, "line numbers rise");
      fuzz_request_line(*line, context);
    }
    require_property(reader.at_end(), "a file is read to its end");
    require_property(decode_in_pieces(input, 1 + input.size() % 7) == decode_in_pieces(input, input.size()),
                     "a pipe's pace changes nothing");
  };
  const std::string wide = utf16_bytes(u"\ufeff[\r\n {\"prompt\": \"\U0001F642\"},\r\n 1\r\n]", false);
  return {{std::string(request_seed), std::string(chat_seed), read_file("examples/requests.jsonl"), wide,
           gzipped(wide), gzipped(request_seed.substr(0, 50)) + gzipped(request_seed.substr(50)),
           utf16_bytes(u"{\"prompt\": [1]}\n", true), R"([{"prompt": "\\\"]", "stop": ["a"]}, null] [])"},
          run};
}

}  // namespace infer_dist
