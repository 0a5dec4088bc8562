#include "tests/frontend/job/job_output.h"
#include "tests/frontend/pipe.h"

namespace infer_dist::frontend {
namespace {

class Retry : public JobOutput {
 protected:
  void edit(const std::string& from, const std::string& to) {
    requests.replace(requests.rfind(from), from.size(), to);
    write_text(input_path, requests);
  }
  void mend() {
    edit("6\n", "6}\n");
    edit(R"("r1")", R"("new")");
  }
};

TEST_F(Retry, RunsOnlyTheMendedRows) {
  EXPECT_EQ(run_job().failed(), 2);
  mend();
  expect_refusal(options, "another input");
  options.retry_failed = true;
  generator = {};
  const Pipe pipe(requests);
  JobOptions piped = options;
  piped.inputs = {pipe.path()};
  EXPECT_EQ(BatchJob(piped).run(context, generator).failed(), 0);
  EXPECT_EQ(generator.added.size(), 2);
  EXPECT_EQ(read_file(options.output), uninterrupted_output());
  EXPECT_EQ(files().size(), 3);
  EXPECT_TRUE(BatchJob(options).finished());
}

TEST_F(Retry, TakesFurtherLinesToo) {
  run_job();
  requests += R"({"prompt": "y"})";
  mend();
  options.retry_failed = true;
  run_job();
  EXPECT_EQ(read_file(options.output), uninterrupted_output());
}

TEST_F(Retry, GoesOnAfterAFailureAtAnyStep) {
  const std::string broken = requests;
  for (const int first : {12, -1}) {
    for (int second = 1; second < 6; ++second) {
      std::filesystem::remove(options.output);
      write_text(input_path, requests = broken);
      options.retry_failed = false;
      run_until(first);
      mend();
      options.retry_failed = true;
      ASSERT_FALSE(run_until(second));
      options.retry_failed = second % 2 == 0;
      EXPECT_EQ(run_job().failed(), 0);
      EXPECT_TRUE(uninterrupted_output().ends_with(read_file(options.output)));
      EXPECT_EQ(parse_lines(read_file(options.output)).size(), 24);
    }
  }
}

TEST_F(Retry, AKillWhileTheErrorsAreDroppedIsHarmless) {
  run_job();
  const auto complete = files();
  mend();
  options.retry_failed = true;
  const std::string expected = uninterrupted_output();
  for (const bool output_removed : {false, true}) {
    write_text(record_path, complete.at("results.jsonl.meta.json"));
    write_text(options.output, complete.at("results.jsonl"));
    ASSERT_FALSE(run_until(1));
    write_text(record_path, complete.at("results.jsonl.meta.json"));
    if (!output_removed) write_text(options.output, complete.at("results.jsonl"));
    run_job();
    EXPECT_EQ(generator.added.size(), 2);
    EXPECT_EQ(read_file(options.output), expected);
  }
}

TEST_F(Retry, OtherChangesAreRefused) {
  run_job();
  options.retry_failed = true;
  const std::string original = requests;
  const auto refuses = [&](const std::string& from, const std::string& to, const std::string& cause) {
    requests = original;
    edit(from, to);
    expect_refusal(options, cause);
  };
  refuses(R"("x")", R"("y")", "in lines that did not fail");
  refuses("6\n", "6}\n\n", "in lines that did not fail");
  refuses(R"("r8", "prompt": "x", "max_tokens": 6)", R"("r9", "prompt": "x"})", R"(now has its id "r9")");
}

}  // namespace
}  // namespace infer_dist::frontend
