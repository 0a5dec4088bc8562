// A job is complete only for the input that it has answered, and goes on with any that extends it.

#include <random>
#include <thread>

#include "tests/frontend/job/job_output.h"
#include "tests/frontend/pipe.h"

namespace infer_dist::frontend {
namespace {

class Extension : public JobOutput {
 protected:
  JobCounts run_on_pipe(std::string_view contents) {
    const Pipe pipe(contents);
    JobOptions piped = options;
    piped.inputs = {pipe.path()};
    generator = {};
    return BatchJob(piped).run(context, generator);
  }

  // An input longer than the reader's read-ahead. Only its first and last lines are valid requests.
  static std::string long_input(char prompt) {
    const std::string request = fmt::format("{{\"prompt\": \"{}\"}}\n", prompt);
    std::string text = request;
    for (int line = 0; line < 14000; ++line) text += fmt::format("[\"{}\", 0, 0]\n", prompt);
    return text + request;
  }
};

TEST_F(Extension, AnInputThatIsCutAnywhereGoesOnWhenTheRestComes) {
  const std::string expected = uninterrupted_output();
  std::mt19937 random(11);
  for (int round = 0; round < 6; ++round) {
    std::filesystem::remove(options.output);
    std::vector<size_t> cuts = {random() % requests.size(), requests.find('\n', random() % requests.size()),
                                random() % requests.size(), requests.size()};
    std::ranges::sort(cuts);
    size_t generated = 0;
    for (const size_t cut : cuts) {
      write_text(input_path, requests.substr(0, cut));
      generator = {};
      const JobCounts counts = round % 2 == 0 ? run_job() : run_on_pipe(requests.substr(0, cut));
      generated += generator.added.size();
      EXPECT_EQ(record()["state"], "complete");
      EXPECT_EQ(std::ssize(parse_lines(read_file(options.output))), counts.requests);
      EXPECT_EQ(BatchJob(options).finished(), counts);
    }
    EXPECT_EQ(generated, 22);
    EXPECT_EQ(read_file(options.output), expected);
  }
}

TEST_F(Extension, AnUnfinishedJobWithATornLineGoesOn) {
  const std::string expected = uninterrupted_output();
  for (const int step : {1, 14}) {
    std::filesystem::remove(options.output);
    write_text(input_path, requests.substr(0, requests.find("r12")));
    ASSERT_FALSE(run_until(step));
    write_text(input_path, requests);
    run_job();
    EXPECT_EQ(read_file(options.output), expected);
  }
}

TEST_F(Extension, KeepsEarlierResultsByteForByteThroughAFailure) {
  run_job();
  const std::string before = read_file(options.output);
  write_text(input_path, requests + R"({"prompt": "y"})" + "\n" + R"({"custom_id": "r2", "prompt": "z"})");
  setenv("SOURCE_DATE_EPOCH", "1800000000", 1);
  ASSERT_FALSE(run_until(2));
  EXPECT_EQ(record()["state"], "unfinished");
  generator.script = {'n', 'e', 'w'};
  run_job();
  const std::string after = read_file(options.output);
  ASSERT_THAT(after, testing::StartsWith(before));
  EXPECT_THAT(outcomes(parse_lines(after.substr(before.size()))), ElementsAre("ok", "duplicate_custom_id"));
}

TEST_F(Extension, AShorterInputOrAChangedLastLineIsNone) {
  const std::string first = "{\"prompt\": \"a\"}\n";
  for (const std::string last : {R"({"prompt": "b"})", "{\"prompt\": \n"}) {
    run_text(first + last);
    for (const std::string& input : {std::string(), first, first + R"({"prompt": "c"})"}) {
      write_text(input_path, input);
      expect_refusal(options, "another input");
    }
  }
}

TEST_F(Extension, AnInputThatIsRewrittenOrEmptiedMeanwhileFailsAndTheFirstResumes) {
  for (const std::string& other : {long_input('y'), std::string()}) {
    std::filesystem::remove(journal_path);
    write_text(input_path, long_input('x'));
    generator = {};
    generator.before_step = [&] { write_text(input_path, other); };
    EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("requests.jsonl was changed while the job ran"));
    EXPECT_EQ(record()["state"], "unfinished");
    EXPECT_EQ(generator.added.size(), 1);
    EXPECT_GT(std::filesystem::file_size(journal_path), 0);
  }
  write_text(input_path, long_input('x'));
  generator = {};
  EXPECT_EQ(run_job().requests, 14002);
  EXPECT_EQ(generator.added.size(), 1);
}

TEST_F(Extension, AChangeAfterTheLastLineWasReadIsNoticedToo) {
  const auto run_changing_to = [&](const std::string& text) {
    std::filesystem::remove(options.output);
    write_text(input_path, requests);
    generator = {};
    generator.before_step = [&] {
      if (generator.added.size() < 22) return;
      write_text(folder / "new", text);
      std::filesystem::rename(folder / "new", input_path);
    };
    return run_job();
  };
  EXPECT_EQ(run_changing_to(requests).requests, 24);
  EXPECT_THAT([&] { run_changing_to(requests + "{}\n"); }, throws_naming<Error>("was changed"));
  generator = {};
  EXPECT_EQ(run_job().requests, 25);

  options.output.clear();
  EXPECT_THAT([&] { run_changing_to("{}\n"); }, throws_naming<Error>("was changed"));
}

TEST_F(Extension, ASignalSoonAfterThePipesEndStopsTheJob) {
  const Pipe pipe(R"({"prompt": "x", "max_tokens": 1})"
                  "\n{\"pro");
  options.inputs = {pipe.path()};
  options.signal_delay = std::chrono::minutes(5);
  {
    BatchJob job(options);
    const std::jthread signaller([&] {
      while (!std::filesystem::exists(journal_path) || std::ranges::count(read_file(journal_path), '\n') < 2)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      job.request_stop();
    });
    job.run(context, generator);
    EXPECT_EQ(job.finished(), std::nullopt);
  }
  EXPECT_EQ(record()["state"], "stopped");
  options.signal_delay = {};
  EXPECT_EQ(run_on_pipe(R"({"prompt": "x", "max_tokens": 1})"
                        "\n{\"prompt\": \"y\"}")
                .failed(),
            0);
  EXPECT_EQ(generator.added.size(), 1);
}

TEST_F(Extension, AnEmptyInputOverwritesNothing) {
  run_job();
  const auto before = files();
  options.overwrite = true;
  EXPECT_THAT([&] { run_on_pipe("\n"); }, throws_naming<InputError>("has no requests", "--overwrite"));
  EXPECT_EQ(files(), before);
}

TEST_F(Extension, SeveralFilesRunAsTheirConcatenationDoes) {
  const std::string first = "{\"prompt\": \"a\"}\n\n{\"id\": \"k\", \"prompt\": \"b\"}";
  const std::string second = "{\"prompt\": \"a\"}\n{\"id\": \"k\", \"prompt\": \"c\"}\n";
  const std::vector<Json> expected = run_lines(first + "\n" + second);
  std::filesystem::remove(options.output);

  write_text(input_path, first);
  write_text(folder / "empty.jsonl", "");
  write_text(folder / "b.jsonl", second);
  run_job();
  options.inputs = {input_path, folder / "empty.jsonl", folder / "b.jsonl"};
  generator = {};
  run_job();
  EXPECT_EQ(generator.added.size(), 1);
  const std::vector<Json> results = parse_lines(read_file(options.output));
  ASSERT_EQ(results.size(), 4);
  EXPECT_THAT(std::span(results).first(3), testing::ElementsAreArray(std::span(expected).first(3)));
  EXPECT_EQ(results[2]["custom_id"], "4");
  EXPECT_EQ(
      results[3]["error"]["message"],
      fmt::format(R"(line 5: an earlier line has the id "k" (line 2 of {}))", (folder / "b.jsonl").string()));

  std::swap(options.inputs[0], options.inputs[2]);
  expect_refusal(options, "another input");
}

TEST_F(Extension, AFileThatGrowsBeforeAnotherShiftsNoLine) {
  write_text(folder / "b.jsonl", "{}\n");
  options.inputs.push_back(folder / "b.jsonl");
  JobInput input(options.inputs);
  input.read_files();
  write_text(input_path, requests + "\n");
  const auto read_all = [&] {
    while (input.peek(LineReader::wait_forever) != nullptr) input.pop();
  };
  EXPECT_THAT(read_all, throws_naming<InputError>("requests.jsonl was changed"));
  EXPECT_EQ(input.digest().requests, 24);
}

}  // namespace
}  // namespace infer_dist::frontend
