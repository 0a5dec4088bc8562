#include <unistd.h>

#include <thread>

#include "frontend/job/job_runner.h"
#include "frontend/job/ordered_stream.h"
#include "tests/frontend/job/job_fixture.h"
#include "tests/frontend/pipe.h"

namespace infer_dist::frontend {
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
  options.inputs = {"-"};
  options.output.clear();
  run_job();
  dup2(saved, STDIN_FILENO);
  close(saved);
  EXPECT_EQ(stream.text(), expected);
}

TEST_F(BatchJobs, ASilentPipeHoldsUpNeitherRunningRequestsNorTheirResults) {
  Pipe input;
  Pipe output;
  options.inputs = {input.path()};
  options.output.clear();
  options.stream = output.writing_stream();
  BatchJob job(options);
  const std::string last = lasting(2);
  input.send(lasting(1) + "\n" + lasting(20) + "\n" + last.substr(0, 5));
  std::string results;
  std::jthread user([&] {
    results = output.receive_line();
    results += output.receive_line();
    input.send(last.substr(5));
    input.end();
  });
  EXPECT_EQ(job.run(context, generator).requests, 3);
  user.join();
  EXPECT_THAT(outcomes(parse_lines(results + output.receive_line())), ElementsAre("ok", "ok", "ok"));
  EXPECT_EQ(generator.steps, 22);
  std::fclose(options.stream);
}

TEST_F(BatchJobs, StepsGoOnWhileTheOutputIsBlocked) {
  Pipe output;
  options.output.clear();
  options.stream = output.writing_stream();
  // The first result alone is more than a pipe holds, and nothing is read until the last step.
  write_text(input_path, fmt::format(R"({{"prompt": "x", "metadata": "{}"}})", std::string(1 << 21, 'm')) +
                             "\n" + lasting(30));
  std::string results;
  generator.before_step = [&] {
    if (generator.steps == 30) results = output.receive_line();
  };
  run_job();
  EXPECT_THAT(outcomes(parse_lines(results + output.receive_line())), ElementsAre("ok", "ok"));
  std::fclose(options.stream);
}

TEST_F(BatchJobs, AFailureEndsAJobWhosePipeIsSilent) {
  Pipe input;
  options.inputs = {input.path()};
  options.output.clear();
  input.send(lasting(1) + "\n" + lasting(5) + "\n");
  generator.before_step = [&] {
    if (generator.steps == 2) throw Error("lost the device");
  };
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("lost the device"));
  EXPECT_THAT(outcomes(parse_lines(stream.text())), ElementsAre("ok"));

  generator = {};
  options.stream = std::fopen("/dev/full", "w");
  input.send(lasting(1) + "\n");
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("No space"));
  std::fclose(options.stream);
}

TEST_F(BatchJobs, AFileGivesTheSameStepsWhateverThePaceOfThreads) {
  // Some lines are slow to read and to write, and some requests are cancelled or bad.
  std::mt19937 random(3);
  std::string input;
  for (int line = 0; line < 300; ++line) {
    const std::string prompt(random() % 40 == 0 ? 200000 : random() % 9, 'x');
    input += fmt::format(R"({{"prompt": "{}", "truncate_prompt_tokens": 20, "max_tokens": {}, "n": {}, )",
                         prompt, line % 50 == 0 ? 40 : 1 + random() % 5, 1 + random() % 2);
    input += random() % 4 == 0 ? R"("stop": ["a", "b"], "logprobs": 20})"
                                 "\n"
                               : R"("seed": 1})"
                                 "\n";
  }
  write_text(input_path, input);
  const auto course = [&](int cpus, std::chrono::microseconds step_time) {
    std::vector<std::pair<size_t, int>> steps;
    generator = {};
    generator.before_step = [&] {
      steps.emplace_back(generator.added.size(), generator.cancelled);
      std::this_thread::sleep_for(step_time);
    };
    JobInput reader(options.inputs);
    const CapturedStream results;
    OrderedStream sink(results.file(), nullptr, 20000);
    JobRunner(context, generator, reader, sink, nullptr, nullptr, {{"tiny", 1}}, nullptr, cpus).run(0, false);
    EXPECT_GT(generator.cancelled, 0);
    return std::pair(steps, results.text());
  };
  const auto expected = course(1, std::chrono::microseconds(300));
  for (const int cpus : {1, 4, 8}) EXPECT_TRUE(course(cpus, {}) == expected) << cpus;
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
  JobInput reader(options.inputs);
  OrderedStream sink(stream.file(), nullptr, 2000);
  JobRunner(context, generator, reader, sink, nullptr, nullptr, {{"tiny", 1700000000}}, nullptr, 1)
      .run(0, false);
  EXPECT_EQ(stream.text(), expected);
}

TEST_F(BatchJobs, OtherFileFormsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> forms = {{"BZh9", "bzip2"},
                                                                  {"PK\x03\x04", "zip"},
                                                                  {"PAR1", "Parquet"},
                                                                  {"id,prompt\n1,Hi\n", "--template"},
                                                                  {"prompt\r\nHi", "--template"},
                                                                  {"\"id\"\t\"text\"", "--template"}};
  for (const auto& [contents, name] : forms) {
    write_text(input_path, contents);
    EXPECT_THAT([&] { BatchJob job(options); }, throws_naming<InputError>("requests.jsonl", name));
  }
  write_text(input_path, clean);
  write_text(folder / "b.csv", "text\nHi\n");
  options.inputs.push_back(folder / "b.csv");
  EXPECT_THAT([&] { BatchJob job(options); }, throws_naming<InputError>("b.csv", "--template"));
  Pipe late;
  options.inputs = {late.path()};
  BatchJob job(options);
  late.send("PAR1 and its first page\n");
  EXPECT_THAT([&] { job.run(context, generator); }, throws_naming<InputError>("Parquet"));
  EXPECT_FALSE(std::filesystem::exists(folder / "results.jsonl.meta.json"));
}

TEST_F(BatchJobs, AStreamThatPassesMpirunTakesOnlyOneRequest) {
  const std::string expected = run_text("\n" + lasting(2));
  options.stream_passes_mpirun = true;
  run_text(clean);
  options.output.clear();
  EXPECT_THAT([&] { BatchJob job(options); }, throws_naming<InputError>("needs -o"));
  const Pipe pipe("\n" + lasting(2) + "\n\n");
  options.inputs = {pipe.path()};
  run_job();
  EXPECT_EQ(stream.text(), expected);
}

TEST_F(BatchJobs, EndWithCounts) {
  generator.script = {'a', 'b', token_eos};
  write_text(input_path, clean + "{\n");
  EXPECT_FALSE(run_job().all_failed());
  EXPECT_THAT(log.text(), HasSubstr("4 requests: 3 completed (length 1, stop 2), 1 failed (invalid_json 1); "
                                    "6 prompt and 7 completion tokens\ngenerated 7 tokens in "));
  options.overwrite = true;
  write_text(input_path, "{\n{}");
  EXPECT_TRUE(run_job().all_failed());
}

TEST_F(BatchJobs, NoRequestsGiveAnEmptyOutput) {
  write_text(input_path, "\n");
  EXPECT_FALSE(run_job().all_failed());
  EXPECT_EQ(read_file(options.output), "");
  EXPECT_THAT(log.text(), HasSubstr("has no requests"));
}

TEST_F(BatchJobs, AStreamThatCannotTakeTheResultsIsAnError) {
  write_text(input_path, clean);
  options.output.clear();
  options.stream = std::fopen(input_path.c_str(), "a");
  EXPECT_THAT([&] { run_job(); }, throws_naming<InputError>("also the standard output"));
  std::fclose(options.stream);
  options.stream = std::fopen("/dev/full", "w");
  ASSERT_NE(options.stream, nullptr);
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("cannot write the results", "No space"));
  std::fclose(options.stream);
}

}  // namespace
}  // namespace infer_dist::frontend
