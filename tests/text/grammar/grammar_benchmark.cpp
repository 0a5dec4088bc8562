// `grammar_benchmark tokenizer.json STOP_TOKEN` prints the CPU time that constraints take on the engine's
// thread. Each job begins with an empty cache, and runs 1,024 of its requests at a time.

#include <ctime>
#include <functional>
#include <iostream>

#include "core/base/file.h"
#include "tests/text/grammar/grammar_rig.h"

namespace infer_dist::text {
namespace {

struct BenchmarkRequest {
  GrammarSource::Kind kind = GrammarSource::Kind::json_schema;
  std::string json;
  std::string output;
};

// Made-up text from the tokenizer's own words.
class WordSource {
 public:
  explicit WordSource(const Tokenizer& tokenizer) {
    for (int32_t token = 0; token < tokenizer.size(); ++token) {
      std::string text = tokenizer.token_bytes(token);
      const size_t letters =
          std::ranges::count_if(text, [](char byte) { return byte >= 'a' && byte <= 'z'; });
      if (letters > 2 && letters + 1 == text.size() && text[0] == ' ') words_.push_back(std::move(text));
    }
  }

  std::string words(int count) {
    std::string text;
    for (; count > 0; --count) text += words_[number(static_cast<int32_t>(words_.size()))];
    return text.substr(1);
  }
  int32_t number(int32_t limit) { return dice_.between(0, limit - 1); }

 private:
  std::vector<std::string> words_;
  Dice dice_{1};
};

BenchmarkRequest extraction(WordSource& source, const std::string& key, std::string_view string_limit) {
  return {
      .json = fmt::format(R"({{"type":"object","properties":{{"{0}":{{"type":"string"{1}}},
              "summary":{{"type":"string"{1}}},"label":{{"enum":["good","bad"]}},"year":{{"type":"integer"}},
              "score":{{"type":"number","minimum":0,"maximum":1}},"tags":{{"type":"array","items":{{"type":"string"}}}}}},
              "required":["{0}","summary","label","year","score","tags"],"additionalProperties":false}})",
                          key, string_limit),
      .output = fmt::format("{{\n  \"{}\": \"{}\",\n  \"summary\": \"{}\\n{}\",\n  \"label\": \"good\",\n  "
                            "\"year\": {},\n  \"score\": 0.{},\n  \"tags\": [\"{}\", \"{}\"]\n}}",
                            key, source.words(3), source.words(20), source.words(20), source.number(2030),
                            source.number(100), source.words(1), source.words(2))};
}

BenchmarkRequest contact(WordSource& source) {
  const auto word = [&] { return source.words(1); };
  return {
      .json = R"({"type":"object","properties":{"born":{"type":"string","format":"date"},
              "email":{"type":"string","format":"email"},"page":{"type":"string","format":"uri","maxLength":2083},
              "motto":{"type":"string","pattern":"^[a-z ]+$"}}})",
      .output = fmt::format(
          R"({{"born": "{}-03-1{}", "email": "{}@{}.org", "page": "https://{}.org/{}", "motto": "{}"}})",
          1900 + source.number(100), source.number(10), word(), word(), word(), word(), source.words(20))};
}

BenchmarkRequest set_of_strings(WordSource& source) {
  std::string output = "[";
  for (int index = 0; index < 8; ++index)
    output += fmt::format("{}\"{}\"", index > 0 ? ", " : "", source.words(3));
  return {.json = R"({"type":"array","items":{"type":"string"},"uniqueItems":true})", .output = output + "]"};
}

BenchmarkRequest multiple_choice(WordSource& source) {
  const std::string answer = source.words(4);
  return {GrammarSource::Kind::choice,
          fmt::format(R"(["{}","{}","{}","{}"])", answer, source.words(4), source.words(4), source.words(4)),
          answer};
}

double microseconds_since(std::clock_t start) { return 1e6 * double(std::clock() - start) / CLOCKS_PER_SEC; }

void run_benchmark_job(GrammarRig& rig, std::string_view name,
                       const std::function<BenchmarkRequest()>& make) {
  constexpr size_t requests = 8192, batch = 1024;
  struct Sequence {
    std::shared_ptr<const std::string> grammar;
    std::vector<int32_t> tokens;
    std::unique_ptr<TokenConstraint> constraint;
  };
  std::vector<Sequence> sequences(requests);
  double check_time = 0;
  size_t tokens = 0;
  for (Sequence& sequence : sequences) {
    const BenchmarkRequest request = make();
    const std::clock_t start = std::clock();
    sequence.grammar = rig.checker.check({{.kind = request.kind}, request.json}, {&rig.stop, 1}).packed;
    check_time += microseconds_since(start);
    sequence.tokens = rig.tokenizer.encode(request.output, false);
    sequence.tokens.push_back(rig.stop);
    std::ranges::reverse(sequence.tokens);
    tokens += sequence.tokens.size();
  }

  GrammarCompiler compiler(rig.tokenizer, rig.size);
  const std::clock_t setup_start = std::clock();
  compiler.start(*sequences[0].grammar, {&rig.stop, 1});
  const double setup_time = microseconds_since(setup_start);

  const std::clock_t start = std::clock();
  for (size_t first = 0; first < requests; first += batch) {
    for (bool running = true; std::exchange(running, false);) {
      for (Sequence& sequence : std::span(sequences).subspan(first, batch)) {
        if (sequence.tokens.empty()) continue;
        if (!sequence.constraint) sequence.constraint = compiler.start(*sequence.grammar, {&rig.stop, 1});
        const int32_t token = sequence.tokens.back();
        if (!has_token(*sequence.constraint->allowed(), token) || !sequence.constraint->advance(token)) {
          throw Error("{}: token {} was refused", name, token);
        }
        sequence.tokens.pop_back();
        if (sequence.tokens.empty()) sequence.constraint = nullptr;
        running = true;
      }
    }
  }
  fmt::print("{:<32} {:>10.1f} {:>10.2f} {:>10.1f} {:>10.0f}\n", name, double(tokens) / requests,
             microseconds_since(start) / double(tokens), check_time / requests, setup_time / 1000);
}

void run_grammar_benchmark(GrammarRig& rig) {
  WordSource source(rig.tokenizer);
  rig.start({.json = "{}"});
  fmt::print("{:<32} {:>10} {:>10} {:>10} {:>10}\n", "job", "tokens", "us/token", "check us", "setup ms");
  run_benchmark_job(rig, "one schema", [&] { return extraction(source, "name", ""); });
  run_benchmark_job(rig, "one schema with maxLength",
                    [&] { return extraction(source, "name", R"(,"maxLength":1000)"); });
  run_benchmark_job(rig, "json_object", [&] {
    return BenchmarkRequest{.json = R"({"type":"object"})", .output = extraction(source, "name", "").output};
  });
  run_benchmark_job(rig, "one list of choices", [request = multiple_choice(source)] { return request; });
  run_benchmark_job(rig, "formats and a pattern", [&] { return contact(source); });
  run_benchmark_job(rig, "eight unique strings", [&] { return set_of_strings(source); });
  run_benchmark_job(rig, "a schema for each request",
                    [&] { return extraction(source, source.words(2), ""); });
  run_benchmark_job(rig, "the same with maxLength",
                    [&] { return extraction(source, source.words(2), R"(,"maxLength":1000)"); });
  run_benchmark_job(rig, "choices for each request", [&] { return multiple_choice(source); });
}

}  // namespace
}  // namespace infer_dist::text

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw infer_dist::InputError("usage: grammar_benchmark tokenizer.json STOP_TOKEN");
    infer_dist::text::GrammarRig rig(infer_dist::read_file(argv[1]), argv[2]);
    infer_dist::text::run_grammar_benchmark(rig);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
