#include "frontend/server/call_reader.h"

#include <nlohmann/json.hpp>

#include "frontend/chat/chat_prompt.h"
#include "frontend/protocol/choice_tokens.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_prompt.h"

namespace infer_dist {
namespace {

void require_at_most(int64_t count, int64_t most, const char* what) {
  if (count <= most) return;
  throw RequestError(error_codes::request_too_large, "the prompts come to {} {}, and the limit is {}", count,
                     what, most);
}

std::string json_without_prompt(std::string_view body) {
  const std::string_view prompt = json_member(body, "prompt", unescape_json_string);
  return std::string(body).replace(prompt.data() - body.data(), prompt.size(), "null");
}

std::vector<Completion> read_completions(const RequestBody& body, std::string_view seed_name,
                                         const ModelContext& context, GeneratorLimits limits) {
  std::vector<Completion> completions;
  const Field prompt = Field::of(body.fields, "prompt");
  if (!prompt || !is_list_of_prompts(prompt.value())) {
    completions.emplace_back(parse_completion_request(body, seed_name, context, limits), context.tokenizer);
    return completions;
  }
  nlohmann::json single = body.fields;
  nlohmann::json prompts = std::move(single["prompt"]);
  const auto count = std::ssize(prompts);
  // Each prompt reads and keeps the other fields for itself.
  const std::string others = json_without_prompt(body.text);
  require_at_most(count * std::ssize(others), 4 * max_line_bytes, "bytes of repeated settings");
  int64_t repeated = 0;
  for (nlohmann::json& each : prompts) {
    try {
      if (!each.is_string() && !each.is_array()) Field(&each, "it").refuse("a string or a list of token ids");
      single["prompt"] = nlohmann::json::array({std::move(each)});
      CompletionRequest request = parse_completion_request(
          {single, others, body.url}, fmt::format("{}.{}", seed_name, completions.size()), context, limits);
      repeated += request.repeated_prompt_tokens();
      require_at_most(count * request.samples, max_samples, "choices");
      require_at_most(repeated, max_repeated_prompt_tokens, "repeated prompt tokens");
      completions.emplace_back(std::move(request), context.tokenizer);
    } catch (const RequestError& error) {
      throw RequestError(error.code(), "prompt {}: {}", completions.size(), error.what());
    }
  }
  return completions;
}

const Tokenizer& require_tokenizer(const ModelContext& context) {
  if (context.tokenizer == nullptr)
    throw RequestError(error_codes::unsupported_request, "the model has no tokenizer");
  return *context.tokenizer;
}

Field required_field(const RequestBody& body, std::string_view name) {
  const Field field = Field::of(body.fields, name);
  if (!field) throw RequestError(error_codes::invalid_request, "the request has no {}", name);
  return field;
}

}  // namespace

std::shared_ptr<Call> read_call(const RequestBody& body, const BodyHeader& header, std::string_view seed_name,
                                const ModelContext& context, GeneratorLimits limits) {
  const bool streams = Field::of(body.fields, "stream").boolean_or(false);
  const Field options = Field::of(body.fields, "stream_options");
  if (options && !options.value().is_object()) options.refuse("an object");
  const bool shows_usage = options && Field::of(options.value(), "include_usage").boolean_or(false);
  std::vector<Completion> completions = read_completions(body, seed_name, context, limits);
  std::optional<CompletionStream> stream;
  if (streams) stream.emplace(header, completions.size(), shows_usage);
  return std::make_shared<Call>(std::move(completions), std::move(stream));
}

std::string answer_tokenize(const RequestBody& body, const ModelContext& context, GeneratorLimits limits) {
  CompletionRequest request;
  if (Field::of(body.fields, "messages")) {
    read_chat_prompt(body, context, limits, INT64_MAX, request);
  } else {
    request.prompt = encode_prompt(required_field(body, "prompt").string(),
                                   Field::of(body.fields, "add_special_tokens").boolean_or(true),
                                   &require_tokenizer(context), limits);
  }
  std::string json = fmt::format(R"({{"count":{},"max_model_len":{},"tokens":)", request.prompt.size(),
                                 limits.context_length);
  append_token_ids(json, request.prompt);
  return json + '}';
}

std::string answer_detokenize(const RequestBody& body, const ModelContext& context, GeneratorLimits limits) {
  const Field tokens = required_field(body, "tokens");
  if (!tokens.value().is_array()) tokens.refuse("a list of token ids");
  std::string json = R"({"prompt":)";
  append_json_string(json, require_tokenizer(context).decode(
                               read_token_ids(tokens.value(), "a token id in tokens", limits), false));
  return json + '}';
}

}  // namespace infer_dist
