#include <unistd.h>

#include "frontend/job_runner.h"
#include "frontend/ordered_stream.h"
#include "tests/frontend/job_fixture.h"
#include "tests/frontend/pipe.h"

namespace infer_dist {
namespace {

class BatchJobs : public JobFixture {
 protected:
  static std::string lasting(int tokens) {
    return fmt::format(R"({{"prompt": "x", "max_tokens": {}}})", tokens);
  }

  const std::string clean = lasting(9) + "\n" + lasting(1) + "\n" + lasting(3) + "\n";
};

TEST_F(BatchJobs, LineEndingsAndByteOrderMarksChangeNothing) {
  const std::string expected = run_text(clean);
  const std::string mark = "\xEF\xBB\xBF";
  EXPECT_EQ(run_text(mark + lasting(9) + "\r\n" + mark + lasting(1) + " \r\n\t" + lasting(3)), expected);
  EXPECT_EQ(run_text(clean + "\n \r\n\n"), expected);
}

TEST_F(BatchJobs, BlankLinesCountButHaveNoResult) {
  const std::string request = R"({"custom_id": "a", "prompt": "x"})";
  Json expected = run_lines(request).at(0);
  expected["line"] = 3;
  EXPECT_THAT(run_lines("\n\r\n" + request), ElementsAre(expected));
}

TEST_F(BatchJobs, StandardInputToAStreamGivesTheSameBytes) {
  const std::string expected = run_text(clean);
  const Pipe pipe(clean);
  const int saved = dup(STDIN_FILENO);
  ASSERT_EQ(dup2(pipe.reading_end(), STDIN_FILENO), STDIN_FILENO);
  options.input = "-";
  options.output.clear();
  run_job();
  dup2(saved, STDIN_FILENO);
  close(saved);
  EXPECT_EQ(stream.text(), expected);
}

TEST_F(BatchJobs, ASilentPipeDoesNotHoldUpRunningRequests) {
  Pipe pipe;
  options.input = pipe.path();
  options.output.clear();
  BatchJob job(options);
  const std::string last = lasting(2);
  pipe.send(lasting(1) + "\n" + lasting(20) + "\n" + last.substr(0, 5));
  generator.before_step = [&] {
    if (generator.steps != 10) return;
    EXPECT_EQ(parse_lines(stream.text()).size(), 1);
    pipe.send(last.substr(5));
    pipe.end();
  };
  job.run(context, generator);
  EXPECT_THAT(outcomes(parse_lines(stream.text())), ElementsAre("ok", "ok", "ok"));
  EXPECT_EQ(generator.steps, 20);
}

TEST_F(BatchJobs, ManyBadLinesDoNotHoldUpRunningRequests) {
  std::string input = lasting(1) + "\n";
  for (int line = 0; line < 5000; ++line) input += "{}\n";
  generator.before_step = [&] { EXPECT_EQ(generator.added.size(), generator.steps); };
  run_text(input + lasting(1));
  EXPECT_EQ(generator.steps, 2);
}

TEST_F(BatchJobs, ResultsBehindASlowRequestPauseTheInput) {
  std::string input = lasting(60) + "\n";
  for (int line = 0; line < 100; ++line) input += lasting(1) + "\n";
  const std::string expected = run_text(input);
  EXPECT_EQ(generator.most_running, generator.capacity);

  generator = {};
  generator.before_step = [&] { EXPECT_TRUE(generator.steps > 60 || generator.added.size() < 12); };
  LineReader reader(options.input);
  OrderedStream sink(stream.file(), 2000);
  JobRunner(context, generator, sink, {"tiny", 1700000000}, nullptr).run(reader, 0);
  EXPECT_EQ(stream.text(), expected);
}

TEST_F(BatchJobs, OtherFileFormsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> forms = {{"\x1f\x8b\x08\n", "gzip"},
                                                                  {"\xff\xfe{", "UTF-16"},
                                                                  {std::string("{\0\"\0", 4), "UTF-16"},
                                                                  {"\n[\n{}\n]", "one JSON array"},
                                                                  {"[ {}, {}]", "one JSON array"},
                                                                  {"PAR1", "Parquet"}};
  for (const auto& [contents, name] : forms) {
    write_text(options.input, contents);
    EXPECT_THAT([&] { BatchJob job(options); }, throws_naming<InputError>("requests.jsonl", name));
  }
  Pipe late;
  options.input = late.path();
  BatchJob job(options);
  late.send("[\n");
  EXPECT_THAT([&] { job.run(context, generator); }, throws_naming<InputError>("one JSON array"));
  EXPECT_FALSE(std::filesystem::exists(folder / "results.jsonl.meta.json"));
}

TEST_F(BatchJobs, EndWithCounts) {
  generator.script = {'a', 'b', token_eos};
  write_text(options.input, clean + "{\n");
  EXPECT_FALSE(run_job().all_failed());
  EXPECT_THAT(log.text(), HasSubstr("4 requests: 3 completed (length 1, stop 2), 1 failed (invalid_json 1); "
                                    "6 prompt and 7 completion tokens\ngenerated 7 tokens in "));
  options.overwrite = true;
  write_text(options.input, "{\n{}");
  EXPECT_TRUE(run_job().all_failed());
}

TEST_F(BatchJobs, NoRequestsGiveAnEmptyOutput) {
  write_text(options.input, "\n");
  EXPECT_FALSE(run_job().all_failed());
  EXPECT_EQ(read_file(options.output), "");
  EXPECT_THAT(log.text(), HasSubstr("has no requests"));
}

TEST_F(BatchJobs, AStreamThatCannotTakeTheResultsIsAnError) {
  write_text(options.input, clean);
  options.output.clear();
  options.stream = std::fopen(options.input.c_str(), "a");
  EXPECT_THAT([&] { run_job(); }, throws_naming<InputError>("also the standard output"));
  std::fclose(options.stream);
  options.stream = std::fopen("/dev/full", "w");
  ASSERT_NE(options.stream, nullptr);
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("cannot write the results", "No space"));
  std::fclose(options.stream);
}

}  // namespace
}  // namespace infer_dist
