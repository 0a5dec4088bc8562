#include "frontend/journal/job_status.h"

#include "frontend/job/time_left.h"
#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class Status : public JobOutput {
 protected:
  Status() {
    options.owner.host = "here";
    options.heartbeat = std::chrono::milliseconds(20);
  }
  JobStatus status(const std::string& host = "here") const {
    // Only a live holder is ever looked at from elsewhere, so a long patience costs nothing.
    return read_job_status(options.output, host, std::chrono::milliseconds(200));
  }
};

TEST_F(Status, FollowsAJobThroughItsStates) {
  EXPECT_THAT([&] { status(); }, throws_naming<InputError>("not the output of a job"));
  {
    BatchJob job(options);
    EXPECT_EQ(status().state_name(), "starting");
    EXPECT_FALSE(status().record);
    generator.before_step = [&] {
      if (generator.steps != 10) return;
      EXPECT_EQ(status().state_name(), "running");
      EXPECT_THAT(status("elsewhere").holder, HasSubstr(" on here"));
      job.request_stop();
    };
    job.run(context, generator);
  }
  const JobStatus stopped = status();
  const int64_t done = stopped.record->counts.requests;
  EXPECT_EQ(stopped.state_name(), "stopped");
  ASSERT_GT(done, 0);
  EXPECT_DOUBLE_EQ(stopped.seconds_left().value(), stopped.record->latest_run.seconds * (24.0 - done) / done);
  EXPECT_EQ(read_job_status(journal_path, "here").state, stopped.state);
  {
    const BatchJob resumed(options);
    EXPECT_EQ(status().state_name(), "starting");
  }
  ASSERT_FALSE(run_until(1));
  EXPECT_EQ(status().state_name(), "interrupted");
  EXPECT_EQ(status().seconds_left(), std::nullopt);

  run_job();
  const auto before = files();
  EXPECT_EQ(status().state_name(), "complete");
  EXPECT_EQ(status().record->latest_run.requests, 24 - done);
  EXPECT_EQ(files(), before);
  std::filesystem::resize_file(options.output, 10);
  EXPECT_EQ(status().state_name(), "changed");
  std::filesystem::remove(options.output);
  EXPECT_EQ(status().state_name(), "changed");
}

TEST(StoredStatus, ALeaseWithoutHeartbeatsIsNotARunningJob) {
  const JobStatus status =
      read_job_status("tests/fixtures/job_v2/results.jsonl", "elsewhere", std::chrono::milliseconds(1));
  EXPECT_EQ(status.holder, "");
  EXPECT_NE(status.state, JobStatus::State::running);
}

TEST_F(Status, RepeatedSamplesAreNotedOnceAndOnlyWhereTheLineNumberSeeds) {
  const auto notes = [&](const std::string& members) {
    const size_t logged = log.text().size();
    run_text(fmt::format("{{\"prompt\": \"x\"{0}}}\n{{\"prompt\": \"y\"{0}}}\n", members));
    const std::string text = log.text().substr(logged);
    const size_t first = text.find("will repeat");
    return first == std::string::npos ? 0 : first == text.rfind("will repeat") ? 1 : 2;
  };
  EXPECT_EQ(notes(""), 1);
  for (const char* members :
       {R"(, "id": 1)", R"(, "seed": 0)", R"(, "temperature": 0)", R"(, "top_k": 1)", R"(, "max_tokens": 0)"})
    EXPECT_EQ(notes(members), 0) << members;
  context.defaults = resolve_defaults({.max_tokens = 4, .seed = 7}, "");
  EXPECT_EQ(notes(""), 0);
}

TEST(FormatDuration, ShowsHoursOnlyIfThereAreAny) {
  EXPECT_THAT((std::vector{format_duration(7.4), format_duration(59.6), format_duration(3599),
                           format_duration(93784)}),
              ElementsAre("0:07", "1:00", "59:59", "26:03:04"));
}

}  // namespace
}  // namespace infer_dist::frontend
