#include "frontend/job/result_line.h"

#include <nlohmann/json.hpp>

#include "frontend/completion/completion_body.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

// Writes the members that all results begin with, up to the key "response".
ResultLine begin_result(const RequestLabel& label) {
  ResultLine result{.line = label.line, .position = label.position, .counts = {.requests = 1}};
  result.text = fmt::format(R"({{"id":"{}","custom_id":)", result_id(label));
  append_json_string(result.text, label.custom_id);
  result.text += fmt::format(R"(,"line":{})", label.line);
  if (!label.metadata.empty()) result.text += R"(,"metadata":)" + label.metadata;
  result.text += R"(,"response":)";
  return result;
}

ResultLine error_result(const RequestLabel& label, const RequestError& error) {
  ResultLine result = begin_result(label);
  result.text += fmt::format(R"(null,"error":{{"code":"{}","message":)", error.code());
  const std::string message = fmt::format("line {}: {}", label.line, error.what());
  append_json_string(result.text, message);
  result.text += "}}\n";
  result.counts.add_error(label.line, error.code(), message);
  return result;
}

}  // namespace

std::string result_id(const RequestLabel& label) { return "batch_req_" + hash_text(label.hash); }

ResultLine completion_result(const RequestLabel& label, const ResultHeader& header,
                             const Completion& completion) {
  if (completion.error()) return error_result(label, *completion.error());
  ResultLine result = begin_result(label);
  const std::string hash = hash_text(label.hash);
  result.text += fmt::format(R"({{"status_code":200,"request_id":"req_{}","body":)", hash);
  const std::string id = (completion.request().chat ? "chatcmpl-" : "cmpl-") + hash;
  for (const std::string_view reason :
       append_completion_body(result.text, {id, header.created, header.model}, {&completion, 1})) {
    ++result.counts.finish_reasons[std::string(reason)];
  }
  result.text += '}';
  if (header.counts_samples && completion.request().samples > 1) {
    result.text += R"(,"sample_tokens":)";
    append_json_list(result.text, completion.choices().size(), [&](size_t index) {
      append_json_integer(result.text, std::ssize(completion.choices()[index].tokens));
    });
  }
  result.text += ",\"error\":null}\n";
  result.counts.prompt_tokens = std::ssize(completion.request().prompt);
  result.counts.completion_tokens = completion.completion_tokens();
  return result;
}

int64_t likely_result_bytes(const RequestLabel& label, const Completion& completion) {
  // Typical sizes in bytes of JSON.
  constexpr int64_t envelope = 330;
  constexpr int64_t choice_envelope = 60;
  constexpr int64_t token_id = 6;
  constexpr int64_t token_text = 5;
  constexpr int64_t ranked_logprob = 64;
  constexpr int64_t choice_score = 70;

  const CompletionRequest& request = completion.request();
  const int64_t named_logprob = request.chat ? 64 : 22;
  const int64_t prompt_tokens = std::ssize(request.prompt);
  int64_t bytes = envelope + std::ssize(label.custom_id) + std::ssize(label.metadata);
  for (const Choice& choice : completion.choices()) {
    const int64_t echoed = request.echo ? prompt_tokens : 0;
    const int64_t tokens = std::ssize(choice.tokens);
    const int64_t scored = std::ssize(completion.prompt_scores()) + tokens;
    bytes += choice_envelope + echoed * token_text + std::ssize(choice.text);
    if (request.return_token_ids) bytes += (prompt_tokens + tokens) * token_id;
    if (request.prompt_logprobs) bytes += prompt_tokens * (*request.prompt_logprobs + 1) * ranked_logprob;
    if (request.logprobs) bytes += (echoed + tokens + scored * (*request.logprobs + 1)) * named_logprob;
  }
  if (request.scoring) {
    for (const ScoredChoice& choice : request.scoring->choices)
      bytes += choice_score + std::ssize(choice.text);
  }
  return bytes;
}

uint64_t result_checksum(std::string_view text) { return stable_hash(text, 0); }

std::optional<ResultSummary> summarize_result(std::string_view text) {
  // A crash can leave blocks of zeros in a file, and the parser would take the first NUL for the end of the
  // text.
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  try {
    const auto result = nlohmann::json::parse(text);
    ResultSummary summary{.line = result.at("line").get<int64_t>(),
                          .id = result.at("id").get<std::string>(),
                          .custom_id = result.at("custom_id").get<std::string>(),
                          .counts = {.requests = 1}};
    if (const nlohmann::json& error = result.at("error"); !error.is_null()) {
      const auto code = error.at("code").get<std::string>();
      summary.counts.add_error(summary.line, code, error.at("message").get<std::string>());
      if (code == error_codes::context_length_exceeded) summary.context_used = INT64_MAX;
      return summary;
    }
    const nlohmann::json& body = result.at("response").at("body");
    summary.counts.prompt_tokens = body.at("usage").at("prompt_tokens").get<uint32_t>();
    summary.counts.completion_tokens = body.at("usage").at("completion_tokens").get<uint32_t>();
    for (const nlohmann::json& choice : body.at("choices")) {
      ++summary.counts.finish_reasons[choice.at("finish_reason").get<std::string>()];
      if (choice.contains("window")) summary.context_used = INT64_MAX;
    }
    if (summary.counts.finish_reasons.contains("length"))
      summary.context_used = summary.counts.prompt_tokens + summary.counts.completion_tokens;
    if (body.contains("truncated_prompt_tokens")) summary.context_used = INT64_MAX;
    return summary;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace infer_dist::frontend
