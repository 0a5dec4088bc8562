#include <random>

#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class RetryLength : public JobOutput {
 protected:
  RetryLength() {
    // Some of these stop by themselves, sooner or later. Line 13 repeats an id, and lines 14 and 15 have
    // their own limits.
    requests.clear();
    for (int line = 1; line <= 13; ++line) {
      requests += fmt::format(R"({{"id": "r{}", "prompt": "x", "n": {}, "stop": ["a", "b", "c", "d"]}})",
                              line % 12, 1 + line % 2) +
                  '\n';
    }
    requests += R"({"id": "own", "prompt": "x", "max_tokens": 3})"
                "\n"
                R"({"prompt": "x", "extra_body": {"max_tokens": 2}})"
                "\n";
    write_text(input_path, requests);
    set_limit(4);
  }

  void set_limit(std::optional<int64_t> tokens) {
    context.defaults = resolve_defaults({.max_tokens = tokens}, "");
    options.identity.settings = context.defaults.settings();
    generator = {};
  }
  void edit(const std::string& from, const std::string& to) {
    write_text(input_path, std::string(requests).replace(requests.rfind(from), from.size(), to));
  }
  // The output of a new job with the present input and limit.
  std::string fresh_output() {
    JobOptions fresh = options;
    fresh.output = folder / "fresh.jsonl";
    fresh.overwrite = true;
    ScriptedGenerator other;
    BatchJob(fresh).run(context, other);
    return read_file(fresh.output);
  }
};

TEST_F(RetryLength, RunsOnlyWhatARaisedDefaultHasCutShort) {
  run_job();
  size_t cut_samples = 0;
  for (const Json& result : parse_lines(read_file(options.output))) {
    if (result["line"] > 12) continue;
    const Json& choices = result["response"]["body"]["choices"];
    if (std::ranges::any_of(choices, [](const Json& choice) { return choice["finish_reason"] == "length"; }))
      cut_samples += choices.size();
  }
  ASSERT_TRUE(cut_samples > 0 && cut_samples < 18) << cut_samples;

  set_limit(9);
  expect_refusal(options, "only --retry length may raise");
  options.retry_length = true;
  run_job();
  EXPECT_EQ(generator.added.size(), cut_samples);
  EXPECT_THAT(log.text(), HasSubstr("max_tokens in the lines that give their own"));
  EXPECT_EQ(read_file(options.output), fresh_output());
  EXPECT_TRUE(BatchJob(options).finished());

  set_limit(8);
  expect_refusal(options, "other settings");
  set_limit(std::nullopt);
  run_job();
  EXPECT_EQ(read_file(options.output), fresh_output());
}

TEST_F(RetryLength, TakesALargerLimitInALineButNoOtherChange) {
  run_job();
  options.retry_length = true;
  const std::vector<std::pair<std::string, std::string>> refused = {
      {R"("max_tokens": 3)", R"("max_tokens": 2)"},
      {R"("x", "max_tokens": 3)", R"("y", "max_tokens": 3)"},
      {R"("own", "prompt": "x", "max_tokens": 3)", R"("other", "prompt": "x", "max_tokens": 30)"},
      {R"({"id": "own", "prompt": "x", "max_tokens": 3})", ""},
      {R"({"prompt": "x", "extra_body": {"max_tokens": 2}})"
       "\n",
       ""}};
  for (const auto& [from, to] : refused) {
    edit(from, to);
    expect_refusal(options, "another input");
  }
  edit(R"("max_tokens": 3)", R"("max_tokens": 30)");
  generator = {};
  run_job();
  EXPECT_EQ(generator.added.size(), 1);
  EXPECT_EQ(read_file(options.output), fresh_output());
}

TEST_F(RetryLength, EndsAsANewJobWouldAfterFailuresAtAnySteps) {
  set_limit(12);
  const std::string expected = fresh_output();
  std::mt19937 random(5);
  for (int round = 0; round < 12; ++round) {
    std::filesystem::remove(options.output);
    options.retry_length = options.retry_failed = false;
    for (const int limit : {2, 5, 12}) {
      set_limit(limit);
      run_until(1 + static_cast<int>(random() % 16));
      options.retry_length = true;
      options.retry_failed = random() % 2 == 0;
    }
    options.retry_length = round % 2 == 0;
    run_job();
    ASSERT_EQ(read_file(options.output), expected) << round;
  }
}

}  // namespace
}  // namespace infer_dist::frontend
