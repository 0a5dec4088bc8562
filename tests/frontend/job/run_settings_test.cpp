// All of a job's results come from one model and one context, and its summary says what it left out.

#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class JobTermsTest : public JobOutput {
 protected:
  JobCounts run_with_context(int32_t length) {
    generator = {};
    generator.sizes.context_length = length;
    return run_job();
  }
  static std::string wanting(int tokens) {
    return fmt::format("{{\"prompt\": \"x\", \"max_tokens\": {}}}\n", tokens);
  }
};

TEST_F(JobTermsTest, ANewJobRunsBeforeItsModelIsHashedButSavesNothing) {
  const std::string expected = uninterrupted_output();
  std::promise<std::string> hash;
  options.model.hash = hash.get_future();
  generator = {};
  bool given = false;
  generator.before_step = [&] {
    if (given || generator.added.size() < 22) return;
    EXPECT_EQ(record()["model_hash"], nullptr);
    EXPECT_EQ(read_file(journal_path), "");
    hash.set_value("late");
    given = true;
  };
  run_job();
  EXPECT_EQ(record()["model_hash"], "late");
  EXPECT_EQ(read_file(options.output), expected);
}

TEST_F(JobTermsTest, AStopOrAFailureDoesNotWaitForTheHash) {
  std::promise<std::string> never;
  options.model.hash = never.get_future();
  write_text(input_path, wanting(1) + wanting(200));
  ASSERT_FALSE(run_until(5));
  {
    BatchJob job(options);
    generator.sizes.context_length = 256;
    generator.before_step = [&] {
      if (generator.steps == 100) job.request_stop();
    };
    EXPECT_EQ(job.run(context, generator).requests, 0);
  }
  EXPECT_EQ(record()["state"], "stopped");
  EXPECT_EQ(read_file(journal_path), "");
  EXPECT_FALSE(std::filesystem::exists(folder / "results.jsonl.samples"));

  options.model.hash = ready_hash("any");
  EXPECT_EQ(run_with_context(256).requests, 2);
}

TEST_F(JobTermsTest, AResumeComparesASlowHashBeforeItChangesAnything) {
  ASSERT_FALSE(run_until(12));
  const auto before = files();
  std::promise<std::string> hash;
  options.model.hash = hash.get_future();
  JobOptions other = options;
  other.identity.settings["seed"] = "1";
  expect_refusal(other, "other settings");

  BatchJob job(options);
  hash.set_value("other");
  EXPECT_THAT([&] { job.run(context, generator); }, throws_naming<InputError>("another model"));
  EXPECT_EQ(files(), before);
}

TEST_F(JobTermsTest, ASmallerCacheMustHoldWhatIsLeft) {
  write_text(input_path, wanting(1) + wanting(10) + wanting(30));
  ASSERT_FALSE(run_until(3));
  EXPECT_EQ(record()["context_length"], 64);
  const auto before = files();
  EXPECT_THAT([&] { run_with_context(31); },
              throws_naming<InputError>("line 3 may need 32", "holds only 31"));
  EXPECT_EQ(files(), before);
  EXPECT_EQ(run_with_context(32).completion_tokens, 41);
  EXPECT_EQ(record()["context_length"], 64);
}

TEST_F(JobTermsTest, ALargerContextIsNotMixedWithResultsThatTheSmallerOneHasEnded) {
  write_text(input_path, wanting(30));
  EXPECT_EQ(run_with_context(16).completion_tokens, 14);
  write_text(input_path, wanting(30) + wanting(30));
  EXPECT_EQ(run_with_context(64).completion_tokens, 28);
  EXPECT_EQ(record()["context_length"], 16);
}

TEST_F(JobTermsTest, AnAnswerThatOnlyTheCacheEndsFailsAndIsRetriedOnALargerOne) {
  options.model.context_length = 64;
  write_text(input_path, wanting(3) + wanting(30) + R"({"prompt": "x", "max_tokens": 30, "stop": "b"})");
  const auto run_on_cache = [&](int32_t length) {
    generator = {};
    generator.sizes.context_length = length;
    generator.script = {'a', 'b'};
    run_job();
    return outcomes(parse_lines(read_file(options.output)));
  };
  EXPECT_THAT(run_on_cache(16), ElementsAre("ok", "context_length_exceeded", "ok"));
  options.retry_failed = true;
  EXPECT_THAT(run_on_cache(32), ElementsAre("ok", "ok", "ok"));
  EXPECT_EQ(record()["context_length"], 32);
}

TEST_F(JobTermsTest, TheSummaryAndTheRecordListIgnoredFieldsAndFirstErrorsOfAllRuns) {
  std::string input = "{\"prompt\": \"x\", \"colour\": 1}\n{\"prompt\": \"\"}\n";
  run_text(input);
  for (int line = 0; line < 7; ++line) input += "{}\n";
  write_text(input_path, input + R"({"prompt": "x", "shoe\nsize": 2})");
  for (const char* run : {"extension", "complete already"}) {
    const size_t logged = log.text().size();
    run_job();
    const std::string summary = log.text().substr(logged);
    EXPECT_THAT(summary, HasSubstr("the first failures:\n  line 2: the prompt is empty\n  line 3: ")) << run;
    EXPECT_THAT(summary, testing::EndsWith("ignored fields: \"colour\", \"shoe\\x0asize\"\n")) << run;
  }
  EXPECT_EQ(record()["ignored_fields"], Json({"colour", "shoe\nsize"}));
  ASSERT_EQ(record()["first_errors"].size(), 5);
  EXPECT_EQ(record()["first_errors"][4]["line"], 6);

  Json wide = {{"prompt", "x"}};
  for (int column = 0; column < 300; ++column) wide[fmt::format("column {}", column)] = 0;
  run_text(wide.dump());
  EXPECT_EQ(record()["ignored_fields"].size(), 100);
}

TEST_F(JobTermsTest, ARecordOfAnotherVersionIsRefused) {
  run_job();
  for (const int version : {1, 5}) {
    Json other = record();
    other["format_version"] = version;
    write_text(record_path, other.dump());
    expect_refusal(options, fmt::format("format version {}", version));
  }
}

}  // namespace
}  // namespace infer_dist::frontend
