#include <array>
#include <thread>

#include "frontend/server/api.h"
#include "frontend/server/call_reader.h"
#include "tests/frontend/chat/chat_fixture.h"
#include "tests/support/random.h"

namespace infer_dist::frontend {
namespace {

// Tests the routes by calling Api directly, without sockets.
class Serving : public ChatFixture {
 protected:
  void TearDown() override { stop(); }

  void start(int64_t max_bytes = 1 << 30) {
    service_.emplace(4, max_bytes);
    api_.emplace(ApiSettings{.log = nullptr}, context, *service_);
    service_->open(generator.limits());
    engine_ = std::jthread([this] {
      try {
        service_->run(generator, [](bool) {});
      } catch (const Error&) {
        engine_failed = true;
      }
    });
  }

  void stop() {
    if (service_) service_->stop();
    engine_ = {};
  }

  static HttpRequest request_for(const Json& body) {
    return {.method = "POST",
            .path = std::string(body.contains("messages") ? chat_url : completions_url),
            .from_own_user = true,
            .body = body.dump(),
            .client_gone = [] { return false; }};
  }

  HttpResponse answer(HttpRequest& request) {
    const std::optional<HttpResponse> refusal = api_->check_headers(request);
    return refusal ? *refusal : api_->respond(request);
  }

  // Posts a request. The events of a streamed response are joined in its body.
  HttpResponse post(const Json& body) {
    HttpRequest request = request_for(body);
    HttpResponse response = answer(request);
    for (std::string part; response.stream && !(part = response.stream()).empty();) response.body += part;
    return response;
  }

  std::vector<Json> events_for(Json body) {
    body["stream"] = true;
    std::istringstream lines(post(body).body);
    std::vector<Json> events;
    std::string line;
    while (std::getline(lines, line) && line != "data: [DONE]") {
      if (!line.empty()) events.push_back(Json::parse(line.substr(std::size("data:"))));
    }
    EXPECT_EQ(line, "data: [DONE]");
    return events;
  }

  // Merges a stream event into `sum` as a client does: strings and lists are appended, and other values
  // replaced.
  static void add_up(Json& sum, const Json& part) {
    if (part.is_object()) {
      for (const auto& [key, value] : part.items()) add_up(sum[key == "delta" ? "message" : key], value);
    } else if (sum.is_string() && part.is_string()) {
      sum = sum.get<std::string>() + part.get<std::string>();
    } else if (sum.is_array()) {
      sum.insert(sum.end(), part.begin(), part.end());
    } else if (!part.is_null()) {
      sum = part;
    }
  }

  // Removes what may differ between a stream and a whole response: empty texts, and the ids and indices of
  // calls.
  static Json comparable(const Json& value) {
    if (!value.is_structured()) return value;
    Json kept = value.is_array() ? Json::array() : Json::object();
    for (const auto& [key, member] : value.items()) {
      if (value.is_array()) {
        kept.push_back(comparable(member));
      } else if (!member.is_null() && member.dump() != R"("")" && key != "id" && key != "index") {
        kept[key] = comparable(member);
      }
    }
    return kept;
  }

  void check_stream_adds_up(Json body) {
    SCOPED_TRACE(body.dump());
    const Json whole = Json::parse(post(body).body);
    body["stream_options"]["include_usage"] = true;
    const std::vector<Json> events = events_for(body);
    Json choices = Json::array();
    for (const Json& event : events) {
      for (const Json& part : event.at("choices")) add_up(choices[part.at("index").get<size_t>()], part);
    }
    EXPECT_EQ(comparable(choices), comparable(whole.at("choices")));
    EXPECT_EQ(events.back().at("usage"), whole.at("usage"));
  }

  bool engine_failed = false;
  std::optional<CompletionService> service_;
  std::optional<Api> api_;

 private:
  std::jthread engine_;
};

TEST_F(Serving, StreamedChatsAddUpToTheirBodies) {
  constexpr std::array pieces = {"<think>",
                                 "</think>",
                                 "\n",
                                 " ",
                                 "a",
                                 "é",
                                 "<",
                                 "<tool_call>",
                                 "</tool_call>",
                                 "<|python_tag|>",
                                 R"({"name": "f", "arguments": {}})",
                                 R"(<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)"};
  Dice dice(1);
  std::vector<std::vector<int32_t>> outputs;
  generator.draw = [&](const engine::SequenceRequest& request, size_t position) {
    return outputs.at(request.logit_bias.at(0).token).at(position - request.prompt.size());
  };
  for (const bool special_markers : {false, true}) {
    set_up({.reasoning_parser = special_markers ? "deepseek_r1" : "qwen3"}, special_markers);
    outputs.assign(60, {});
    for (std::vector<int32_t>& output : outputs) {
      std::string text = dice.one_in(2) ? "<think>" : "";
      for (int left = dice.between(0, 5); left > 0; --left)
        text += pieces.at(dice.between(0, pieces.size() - 1));
      output = tokenizer.encode(dice.one_in(2) ? text : "a</think>" + text, false);
      output.push_back(token_eos);
    }
    generator.tokens_per_step = special_markers ? 3 : 1;
    start();
    for (size_t index = 0; index < outputs.size(); ++index) {
      Json body = Json::parse(chat_with(R"("tools": [{"name": "f"}], "return_token_ids": true)"));
      body["logit_bias"][std::to_string(index)] = 0;
      if (dice.one_in(4)) body.erase("tools");
      if (dice.one_in(4)) body["stop"] = {"a\n", " é"};
      if (dice.one_in(4)) body["max_tokens"] = dice.between(0, 20);
      check_stream_adds_up(body);
    }
    stop();
  }
}

TEST_F(Serving, StreamedCompletionsAddUpToTheirBodies) {
  generator.script = byte_tokens("né\xff");
  start();
  for (const char* fields :
       {R"({"prompt": "é", "echo": true, "logprobs": 2, "n": 3, "max_tokens": 7})",
        R"({"prompt": ["a", "bc", "d"], "n": 2, "max_tokens": 9, "return_token_ids": true})",
        R"({"prompt": [[1, 2], [3]], "echo": true, "logprobs": 0, "max_tokens": 0})",
        R"({"messages": [{"role": "assistant", "content": "So"}], "echo": true, "n": 2,
                                 "continue_final_message": true, "logprobs": true, "max_tokens": 5})"}) {
    Json body = Json::parse(fields);
    body["seed"] = 4;
    check_stream_adds_up(body);
  }
}

TEST_F(Serving, TextIsStreamedUntilACallMayBegin) {
  says(R"(Hm <b> <tool_call>{"name": "f", "arguments": {}}</tool_call>)");
  start();
  std::string early;
  const std::vector<Json> events = events_for(Json::parse(chat_with(R"("tools": [{"name": "f"}])")));
  for (const Json& event : std::span(events).first(events.size() - 1))
    early += event["choices"][0]["delta"]["content"];
  EXPECT_EQ(early, "Hm <b>");
  EXPECT_EQ(events.back()["choices"][0]["delta"]["tool_calls"][0]["index"], 0);
}

TEST_F(Serving, AFailedPromptEndsItsRequestAndItsOtherPrompts) {
  generator.draw = [](const engine::SequenceRequest& request, size_t position) {
    return request.prompt[0] == 1 && position == 3 ? ScriptedGenerator::overflow : 'a';
  };
  start();
  const Json body = Json::parse(R"({"prompt": [[1], [2]], "max_tokens": 100})");
  EXPECT_EQ(post(body).status, 500);
  EXPECT_EQ(events_for(body).back()["error"]["code"], "non_finite_logits");
  stop();
  EXPECT_EQ(generator.cancelled, 2);
}

TEST_F(Serving, AFailedEngineLeavesNobodyWaiting) {
  generator.before_step = [] { throw Error("broken"); };
  start();
  EXPECT_THAT(post({{"prompt", "a"}}).body, HasSubstr("engine_crashed"));
  EXPECT_EQ(post({{"prompt", "a"}}).status, 503);
  stop();
  EXPECT_TRUE(engine_failed);
}

TEST_F(Serving, AdmitsOnlyWhatFitsItsMemory) {
  std::atomic<bool> held_up = true;
  generator.before_step = [&] { held_up.wait(true); };
  const Json body = {{"prompt", "a"}, {"stream", true}, {"max_tokens", 1}, {"stop", std::string(1000, 'x')}};
  const std::string text = body.dump();
  const int64_t bytes =
      read_call({body, text, completions_url}, {}, "1", context, generator.limits())->bytes();
  ASSERT_GT(bytes, 1000);
  start(2 * bytes + bytes / 2);
  {
    std::array requests = {request_for(body), request_for(body), request_for(body), request_for(body)};
    requests[3].max_body_bytes = bytes;
    EXPECT_EQ(answer(requests[0]).status, 200);
    EXPECT_EQ(answer(requests[1]).status, 200);
    EXPECT_THAT(answer(requests[2]).body, HasSubstr("queue_full"));
    EXPECT_EQ(api_->check_headers(requests[3]).value_or(HttpResponse()).status, 429)
        << "before its body is read";
  }
  held_up = false;
  held_up.notify_all();
  stop();
  const std::shared_ptr<void> nearly_all = service_->reserve(2 * bytes);
  EXPECT_NE(service_->reserve(1), nullptr) << "requests whose clients left give their memory back";
  EXPECT_EQ(service_->reserve(bytes), nullptr);
}

}  // namespace
}  // namespace infer_dist::frontend
