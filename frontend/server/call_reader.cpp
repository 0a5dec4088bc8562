#include "frontend/server/call_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "frontend/chat/chat_prompt.h"
#include "frontend/completion/choice_tokens.h"
#include "frontend/completion/request_bytes.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_fields.h"
#include "frontend/protocol/request_limits.h"
#include "frontend/protocol/request_prompt.h"

namespace infer_dist::frontend {
namespace {

constexpr int64_t max_prompt_list_bytes = 256 << 20;

int64_t completion_bytes(const Completion& completion) {
  return int64_t{sizeof(Completion)} + request_bytes({}, completion.request());
}

// Rejects all other fields, so that none is silently ignored.
void require_only_fields(const nlohmann::json& object, std::string_view owner,
                         std::initializer_list<std::string_view> names) {
  for (auto field = object.begin(); field != object.end(); ++field) {
    if (field->is_null() || std::ranges::count(names, field.key()) > 0) continue;
    throw RequestError(error_codes::unsupported_request, "{} does not take the field {}", owner,
                       quote(field.key()));
  }
}

void require_not_true(const nlohmann::json& object, std::string_view name) {
  if (Field::of(object, name).boolean_or(false))
    throw RequestError(error_codes::unsupported_request, "{} is not supported", name);
}

bool read_include_usage(const RequestBody& body) {
  const Field options = Field::of(body.fields, "stream_options");
  if (!options) return false;
  if (!options.value().is_object()) options.refuse("an object");
  require_only_fields(options.value(), "stream_options",
                      {"include_usage", "continuous_usage_stats", "include_obfuscation"});
  require_not_true(options.value(), "continuous_usage_stats");
  require_not_true(options.value(), "include_obfuscation");
  return Field::of(options.value(), "include_usage").boolean_or(false);
}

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
                                         const ModelContext& context, engine::GeneratorLimits limits) {
  std::vector<Completion> completions;
  const Field prompt = Field::of(body.fields, "prompt");
  const Field extra = Field::of(body.fields, "extra_body");
  const bool replaced = extra && Field::of(extra.value(), "prompt");
  if (!prompt || replaced || !is_list_of_prompts(prompt.value())) {
    completions.emplace_back(parse_completion_request(body, seed_name, context, limits), context.tokenizer);
    return completions;
  }
  nlohmann::json single = body.fields;
  nlohmann::json prompts = std::move(single["prompt"]);
  const auto count = std::ssize(prompts);
  // The other fields are parsed and stored again for each prompt, so their total size must be bounded.
  const std::string others = json_without_prompt(body.text);
  require_at_most(count * std::ssize(others), 4 * max_line_bytes, "bytes of repeated settings");
  int64_t repeated = 0;
  int64_t bytes = 0;
  for (nlohmann::json& each : prompts) {
    try {
      if (!each.is_string() && !each.is_array()) Field(&each, "it").refuse("a string or a list of token ids");
      single["prompt"] = nlohmann::json::array({std::move(each)});
      CompletionRequest request = parse_completion_request(
          {single, others, body.url}, fmt::format("{}.{}", seed_name, completions.size()), context, limits);
      repeated += request.repeated_prompt_tokens();
      require_at_most(count * request.samples, max_samples, "choices");
      require_at_most(repeated, max_repeated_prompt_tokens, "repeated prompt tokens");
      bytes += completion_bytes(completions.emplace_back(std::move(request), context.tokenizer));
    } catch (const RequestError& error) {
      throw RequestError(error.code(), "prompt {}: {}", completions.size(), error.what());
    }
    require_at_most(bytes, max_prompt_list_bytes, "bytes of memory");
  }
  return completions;
}

const text::Tokenizer& require_tokenizer(const ModelContext& context) {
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

std::shared_ptr<ApiCall> read_call(const RequestBody& body, const BodyHeader& header,
                                   std::string_view seed_name, const ModelContext& context,
                                   engine::GeneratorLimits limits) {
  const bool streams = Field::of(body.fields, "stream").boolean_or(false);
  const bool shows_usage = read_include_usage(body);
  std::vector<Completion> completions = read_completions(body, seed_name, context, limits);
  std::optional<CompletionStream> stream;
  if (streams) stream.emplace(header, completions.size(), shows_usage);
  int64_t bytes = 0;
  for (const Completion& completion : completions) bytes += completion_bytes(completion);
  return std::make_shared<ApiCall>(std::move(completions), std::move(stream), bytes);
}

std::string answer_tokenize(const RequestBody& body, const ModelContext& context,
                            engine::GeneratorLimits limits) {
  require_not_true(body.fields, "return_token_strs");
  CompletionRequest request;
  if (Field::of(body.fields, "messages")) {
    for (const char* name : {"prompt", "truncate_prompt_tokens", "extra_body"}) {
      if (Field::of(body.fields, name))
        throw RequestError(error_codes::unsupported_request, "/tokenize does not take {} with messages",
                           name);
    }
    check_request_fields(body.fields, true);
    read_chat_prompt(body, context, limits, INT64_MAX, request);
  } else {
    require_only_fields(body.fields, "/tokenize with a prompt",
                        {"model", "prompt", "add_special_tokens", "return_token_strs"});
    request.prompt = encode_prompt(required_field(body, "prompt").string(),
                                   Field::of(body.fields, "add_special_tokens").boolean_or(true),
                                   &require_tokenizer(context), limits);
  }
  std::string json = fmt::format(R"({{"count":{},"max_model_len":{},"tokens":)", request.prompt.size(),
                                 limits.context_length);
  append_token_ids(json, request.prompt);
  return json + '}';
}

std::string answer_detokenize(const RequestBody& body, const ModelContext& context,
                              engine::GeneratorLimits limits) {
  require_only_fields(body.fields, "/detokenize", {"model", "tokens"});
  const Field tokens = required_field(body, "tokens");
  if (!tokens.value().is_array()) tokens.refuse("a list of token ids");
  std::string json = R"({"prompt":)";
  append_json_string(json, require_tokenizer(context).decode(
                               read_token_ids(tokens.value(), "a token id in tokens", limits), false));
  return json + '}';
}

}  // namespace infer_dist::frontend
