#include <sys/resource.h>

#include <csignal>
#include <random>
#include <thread>

#include "tests/frontend/job/job_output.h"
#include "tests/frontend/pipe.h"

namespace infer_dist::frontend {
namespace {

TEST_F(JobOutput, AppearsWholeBesideItsRecord) {
  const auto before = files();
  BatchJob job(options);
  EXPECT_EQ(job.finished(), std::nullopt);
  EXPECT_EQ(files(), before);
  generator.before_step = [&] {
    EXPECT_FALSE(std::filesystem::exists(options.output));
    EXPECT_EQ(record()["state"], "unfinished");
    if (generator.steps != 3) return;
    // Another thread writes the first result.
    const auto written = [&] { return read_file(journal_path).find('\n') != std::string::npos; };
    for (int waits = 0; waits < 60000 && !written(); ++waits)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_TRUE(written());
  };
  job.run(context, generator);

  using testing::Key;
  EXPECT_THAT(files(),
              ElementsAre(Key("requests.jsonl"), Key("results.jsonl"), Key("results.jsonl.meta.json")));
  Json expected =
      Json::parse(R"({"format_version": 4, "state": "complete", "created": 1700000000, "model": "tiny",
    "retrying": false, "reproducible": false, "reproducible_on": null, "context_length": 64,
    "input_hash_before_torn_line": null, "ignored_fields": [], "total_requests": 24,
    "command": [], "directory": null, "inputs": [], "model_path": null, "model_commit": null,
    "program_version": "0.1.0", "device": "cpu", "model_hash": "model-hash", "settings": {"dtype": "float32"},
    "counts": {"requests": 24, "failed": 2, "prompt_tokens": 44, "completion_tokens": 89,
               "finish_reasons": {"length": 22}, "errors": {"duplicate_custom_id": 1, "invalid_json": 1}}})");
  for (const char* hash : {"input_hash", "output_hash"})
    expected[hash] = record().at(hash).get<std::string>();
  (expected["latest_run"] = record().at("latest_run"))
      .update({{"requests", 24}, {"prompt_tokens", 44}, {"completion_tokens", 89}});
  expected["output_bytes"] = std::filesystem::file_size(options.output);
  const std::vector<Json> results = parse_lines(read_file(options.output));
  for (const int line : {8, 21})
    expected["first_errors"].push_back({{"line", line}, {"message", results[line - 1]["error"]["message"]}});
  EXPECT_EQ(record(), expected);
}

TEST_F(JobOutput, UnusablePathsAreRefusedEvenWithOverwrite) {
  options.overwrite = true;
  std::filesystem::create_hard_link(input_path, folder / "link");
  std::filesystem::create_hard_link(input_path, folder / "other.partial");
  const auto with = [&](const std::filesystem::path& input, const std::filesystem::path& output) {
    JobOptions changed = options;
    changed.inputs = {input};
    changed.output = output;
    return changed;
  };
  expect_refusal(with(folder / "missing", options.output), "missing: No such file");
  std::filesystem::create_directory(folder / "empty");
  expect_refusal(with(folder / "empty", options.output), "has no Parquet");
  for (const char* name : {"requests.jsonl", "link", "other"}) {
    expect_refusal(with(input_path, folder / name), "is also the output");
  }
  expect_refusal(with(input_path, folder / "missing/results.jsonl"), "cannot write the output");
  expect_refusal(with(input_path, folder.path()), "not a regular file");
  std::filesystem::create_symlink("loop", folder / "loop");
  EXPECT_THAT([&] { BatchJob job(with(input_path, folder / "loop")); },
              throws_naming<InputError>("symbolic links"));
}

TEST_F(JobOutput, ForeignFilesAreKeptUnlessOverwritten) {
  for (const std::filesystem::path& path : {options.output, journal_path, record_path}) {
    write_text(path, "precious\n");
    expect_refusal(options, "--overwrite");
    std::filesystem::remove(path);
  }
  for (const std::filesystem::path& path : {options.output, journal_path, record_path})
    write_text(path, "old\n");
  options.overwrite = true;
  BatchJob job(options);
  EXPECT_EQ(read_file(options.output), "old\n");
  job.run(context, generator);
  EXPECT_EQ(read_file(options.output), uninterrupted_output());
}

TEST_F(JobOutput, ALinkedOutputIsWrittenWhereItPoints) {
  std::filesystem::create_symlink("target.jsonl", options.output);
  run_job();
  EXPECT_TRUE(std::filesystem::is_symlink(options.output));
  EXPECT_EQ(parse_lines(read_file(folder / "target.jsonl")).size(), 24);
}

TEST_F(JobOutput, ACompleteJobDoesNothingUntilItsOutputIsGone) {
  const JobCounts counts = run_job();
  const auto before = files();
  generator = {};
  EXPECT_EQ(BatchJob(options).finished(), counts);
  EXPECT_EQ(run_job(), counts);
  EXPECT_TRUE(generator.added.empty());
  EXPECT_EQ(files(), before);

  std::filesystem::remove(options.output);
  EXPECT_EQ(run_job(), counts);
  EXPECT_EQ(without_latest_run(files()), without_latest_run(before));
}

TEST_F(JobOutput, RandomFailuresAndTornLinesLoseAndDoubleNothing) {
  const std::string expected = uninterrupted_output();
  std::mt19937 random(5);
  for (int round = 0; round < 5; ++round) {
    std::filesystem::remove(options.output);
    int runs = 1;
    for (; !run_until(2 + static_cast<int>(random() % 9)); ++runs) {
      const uintmax_t size = std::filesystem::file_size(journal_path);
      std::filesystem::resize_file(journal_path,
                                   size - std::min<uintmax_t>(size, random() % 3 * (random() % 100)));
    }
    EXPECT_GT(runs, 2);
    EXPECT_EQ(read_file(options.output), expected);
    EXPECT_EQ(record()["counts"]["completion_tokens"], 89);
  }
}

TEST_F(JobOutput, AResumeRunsOnlyTheRestAndKeepsTheFirstStamp) {
  const std::string expected = uninterrupted_output();
  ASSERT_FALSE(run_until(12));
  std::string journal = read_file(journal_path);
  const size_t done = std::ranges::count(outcomes(parse_lines(journal)), "ok");
  // Zero a part of the first result, as a machine crash can. That request must run again.
  write_text(journal_path, journal.replace(10, 20, 20, '\0'));

  setenv("SOURCE_DATE_EPOCH", "1800000000", 1);
  context.model_name = "the same model in another folder";
  options.identity.device = "cuda";
  run_job();
  EXPECT_EQ(generator.added.size(), 22 - done + 1);
  EXPECT_EQ(read_file(options.output), expected);
  EXPECT_THAT(log.text(), HasSubstr("resuming: "));
}

TEST_F(JobOutput, AKillDuringTheLastActsIsHarmless) {
  ASSERT_FALSE(run_until(12));
  const std::string unfinished = read_file(record_path);
  run_job();
  const auto complete = files();
  // While the first added request runs, the journal on disk already has all earlier results.
  const std::string finished = read_file(record_path);
  write_text(input_path, requests + R"({"prompt": "x"})");
  ASSERT_FALSE(run_until(1));
  const std::string journal = read_file(journal_path);
  write_text(input_path, requests);
  write_text(options.output, complete.at("results.jsonl"));
  write_text(record_path, finished);
  for (const bool record_written : {false, true}) {
    write_text(journal_path, journal);
    if (!record_written) write_text(record_path, unfinished);
    EXPECT_TRUE(run_until(1));
    EXPECT_EQ(without_latest_run(files()), without_latest_run(complete));
  }
}

TEST_F(JobOutput, AFullDiskLeavesAJournalThatResumes) {
  const std::string expected = uninterrupted_output();
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small{.rlim_cur = 3000, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  std::string message;
  try {
    run_job();
  } catch (const Error& error) {
    message = error.what();
  }
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, HasSubstr("cannot write " + journal_path.string()));
  EXPECT_TRUE(run_until(-1));
  EXPECT_EQ(read_file(options.output), expected);
}

TEST_F(JobOutput, AnotherModelInputOrSettingIsRefused) {
  for (const int step : {12, -1}) {
    run_until(step);
    JobOptions other = options;
    other.model.hash = ready_hash("other");
    expect_refusal(other, "another model");
    other = options;
    other.identity.settings["dtype"] = "float16";
    expect_refusal(other, R"("dtype" was "float32" and is now "float16")");
    other = options;
    other.identity.settings["seed"] = "1";
    expect_refusal(other, R"("seed" was unset)");
    for (const std::string& input : {requests.substr(0, requests.rfind('{')), "\n" + requests}) {
      write_text(input_path, input);
      expect_refusal(options, "another input");
    }
    write_text(input_path, requests);
  }
}

TEST_F(JobOutput, AnOutputThatTheJobDidNotWriteIsKept) {
  ASSERT_FALSE(run_until(12));
  write_text(options.output, "precious\n");
  expect_refusal(options, "never written");
}

TEST_F(JobOutput, APipeResumesWhenItsAnsweredLinesAreTheSame) {
  const std::string expected = uninterrupted_output();
  const Pipe first(requests);
  options.inputs = {first.path()};
  ASSERT_FALSE(run_until(12));
  EXPECT_EQ(record()["input_hash"], nullptr);

  std::string changed = requests;
  changed[changed.find("\"x\"") + 1] = 'y';
  for (const std::string& input : {changed, requests.substr(0, 100)}) {
    const Pipe other(input);
    options.inputs = {other.path()};
    expect_refusal(options, "another input");
  }
  const Pipe again(requests);
  options.inputs = {again.path()};
  run_job();
  EXPECT_EQ(read_file(options.output), expected);
  options.inputs = {folder / "requests.jsonl"};
  EXPECT_TRUE(BatchJob(options).finished());
}

TEST_F(JobOutput, ASecondJobIsRefused) {
  BatchJob first(options);
  expect_refusal(options, "another job");
  generator.before_step = [&] {
    if (generator.steps != 5) return;
    JobOptions forced = options;
    forced.overwrite = true;
    // Unlike expect_refusal, do not compare the files, since the first job is still writing them.
    EXPECT_THAT([&] { BatchJob opened(forced); }, throws_naming<InputError>("another job"));
  };
  EXPECT_EQ(first.run(context, generator).requests, 24);
}

TEST_F(JobOutput, TheDateIsTheClocksUnlessTheEnvironmentGivesOne) {
  setenv("SOURCE_DATE_EPOCH", "yesterday", 1);
  expect_refusal(options, "SOURCE_DATE_EPOCH");
  unsetenv("SOURCE_DATE_EPOCH");
  const int64_t before = std::time(nullptr);
  run_job();
  EXPECT_GE(record()["created"].get<int64_t>(), before);
}

}  // namespace
}  // namespace infer_dist::frontend
