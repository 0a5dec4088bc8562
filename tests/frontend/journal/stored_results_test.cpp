// What happens to a job's results on disk: damage, modes and compression.

#include <random>

#include "frontend/journal/output_file.h"
#include "tests/frontend/io/input_encodings.h"
#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

using std::filesystem::perms;

class StoredResults : public JobOutput {
 protected:
  std::string decompressed_output() const {
    const File copy(folder / "copy", File::Mode::create);
    EXPECT_TRUE(read_output(options.output, &copy).ends_well);
    return read_file(copy.path());
  }
};

TEST_F(StoredResults, NoFlippedBitOfTheJournalReachesTheOutput) {
  const std::string expected = uninterrupted_output();
  ASSERT_FALSE(run_until(12));
  const std::string journal = read_file(journal_path);
  const std::string unfinished = read_file(record_path);
  std::mt19937 random(2);
  for (int round = 0; round < 12; ++round) {
    std::string damaged = journal;
    const size_t at = round == 0 ? journal.find('\n') : random() % (journal.size() - 1);
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << random() % 8));
    std::filesystem::remove(options.output);
    write_text(journal_path, damaged);
    write_text(record_path, unfinished);
    const size_t logged = log.text().size();
    run_job();
    ASSERT_EQ(read_file(options.output), expected) << at;
    EXPECT_THAT(log.text().substr(logged), HasSubstr("damaged line"));
  }
}

TEST_F(StoredResults, DamageDuringTheRunDoesNotCompleteTheJob) {
  const std::string expected = uninterrupted_output();
  ASSERT_FALSE(run_until(12));
  const size_t text = read_file(journal_path).find(R"("text":")") + 8;
  generator.before_step = [&] { File(journal_path, File::Mode::update).write_at(text, "#", 1); };
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>(".partial was damaged"));
  EXPECT_TRUE(run_until(-1));
  EXPECT_EQ(read_file(options.output), expected);
}

TEST_F(StoredResults, AnOutputThatIsCutShortIsReportedAndFinished) {
  run_job();
  const std::string whole = read_file(options.output);
  for (const size_t size : {whole.size() / 2, whole.find('\n') + 1, whole.size() - 1, size_t{0}}) {
    std::filesystem::resize_file(options.output, size);
    const size_t logged = log.text().size();
    run_job();
    EXPECT_THAT(log.text().substr(logged),
                HasSubstr(fmt::format("is cut short: it has {} of its 24 results",
                                      std::ranges::count(whole.substr(0, size), '\n'))));
    EXPECT_EQ(read_file(options.output), whole);
  }
}

TEST_F(StoredResults, AnOutputThatHasBeenChangedIsNotCompleteAndIsKept) {
  run_job();
  const std::string whole = read_file(options.output);
  std::string flipped = whole;
  flipped[flipped.find(R"("text":")") + 8] = '#';
  for (const std::string& changed : {flipped, whole + whole, std::string("my notes\n")}) {
    write_text(options.output, changed);
    expect_refusal(options, "changed or damaged");
  }
  write_text(options.output, flipped.substr(flipped.find('\n') + 1));
  run_job();
  EXPECT_EQ(read_file(options.output), whole);
}

TEST_F(StoredResults, ModesAreKeptByAResumeARetryAndAFreshStart) {
  constexpr perms private_mode = perms::owner_read | perms::owner_write;
  constexpr perms record_mode = private_mode | perms::group_read;
  const auto expect_modes = [&](const std::filesystem::path& results) {
    EXPECT_EQ(std::filesystem::status(results).permissions(), private_mode);
    EXPECT_EQ(std::filesystem::status(record_path).permissions(), record_mode);
  };
  ASSERT_FALSE(run_until(12));
  std::filesystem::permissions(journal_path, private_mode);
  std::filesystem::permissions(record_path, record_mode);
  run_job();
  expect_modes(options.output);

  options.retry_failed = true;
  write_text(input_path, requests + R"({"prompt": "x"})");
  ASSERT_FALSE(run_until(1));
  expect_modes(journal_path);
  run_job();
  expect_modes(options.output);

  options.retry_failed = false;
  run_text(requests);
  expect_modes(options.output);
}

TEST_F(StoredResults, AJournalThatWasOpenedBeforeTheStartGetsTheResults) {
  const File follower(journal_path, File::Mode::create);
  run_job();
  EXPECT_GT(follower.size(), std::ssize(read_file(options.output)));
}

TEST_F(StoredResults, ACompressedOutputResumesExtendsRetriesAndIsMended) {
  const std::string expected = uninterrupted_output();
  for (const char* name : {"r.jsonl.gz", "r.jsonl.zst", "r.jsonl.XZ", "r.bz2"}) {
    options.output = folder / name;
    options.retry_failed = false;
    write_text(input_path, "");
    run_job();
    EXPECT_EQ(decompressed_output(), "");
    write_text(input_path, requests.substr(0, requests.find("r12")));
    run_job();
    write_text(input_path, requests);
    ASSERT_FALSE(run_until(5));
    run_job();
    EXPECT_EQ(decompressed_output(), expected);
    const std::string stored = read_file(options.output);
    EXPECT_LT(stored.size(), expected.size() / 3);
    EXPECT_TRUE(BatchJob(options).finished());

    for (const size_t size : {stored.size() / 2, stored.size() - 1}) {
      std::filesystem::resize_file(options.output, size);
      run_job();
      EXPECT_EQ(read_file(options.output), stored) << name;
    }
    options.retry_failed = true;
    generator = {};
    run_job();
    EXPECT_TRUE(generator.added.empty());
    EXPECT_EQ(read_file(options.output), stored) << name;
  }
}

TEST_F(StoredResults, ACompressedOutputOfTheSameSizeAsItsTextKeepsItsResults) {
  options.output = folder / "r.jsonl.gz";
  run_job();
  const std::string text = decompressed_output();
  // Pad the file with gzip's optional name field, which follows the header and ends in a NUL.
  constexpr size_t header_bytes = 10, flags_offset = 3;
  constexpr char has_name = 8;
  std::string stored = gzipped(text);
  stored[flags_offset] = has_name;
  stored.insert(header_bytes, std::string(text.size() - stored.size() - 1, 'x') + '\0');
  write_text(options.output, stored);

  write_text(input_path, requests + R"({"prompt": "x"})");
  generator = {};
  run_job();
  EXPECT_EQ(generator.added.size(), 1);
  EXPECT_THAT(decompressed_output(), testing::StartsWith(text));
}

TEST_F(StoredResults, TheEndingOfAnotherFormatIsRefused) {
  for (const char* name : {"r.parquet", "r.CSV", "r.csv.gz", "r.tar.gz", "r.zip"}) {
    options.output = folder / name;
    expect_refusal(options, "results are JSON lines");
  }
}

}  // namespace
}  // namespace infer_dist::frontend
