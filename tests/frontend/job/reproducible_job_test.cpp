#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class ReproducibleJob : public JobOutput {
 protected:
  ReproducibleJob() { options.identity.reproducible_on = "build 1 on H100"; }

  JobOptions on(const std::string& arithmetic) const {
    JobOptions changed = options;
    changed.identity.reproducible_on = arithmetic;
    return changed;
  }
};

TEST_F(ReproducibleJob, ResumesOnlyOnItsBuildAndDevice) {
  ASSERT_FALSE(run_until(9));
  for (const char* other : {"build 2 on H100", "build 1 on A100"})
    expect_refusal(on(other), fmt::format(R"("build 1 on H100", which "{}" can finish only without)", other));
  run_job();
  EXPECT_EQ(record()["reproducible"], true);
  EXPECT_EQ(record()["reproducible_on"], "build 1 on H100");
  EXPECT_THAT(log.text(), testing::Not(HasSubstr("no longer")));
}

TEST_F(ReproducibleJob, StaysCompleteOnAnyBuildButIsNotRetriedThere) {
  run_job();
  const auto before = files();
  EXPECT_TRUE(BatchJob(on("build 2 on H100")).finished());
  EXPECT_TRUE(BatchJob(on("")).finished());
  EXPECT_EQ(files(), before);
  options.retry_failed = true;
  expect_refusal(on("build 2 on H100"), "can finish only without --reproducible");
}

TEST_F(ReproducibleJob, LosesItsPromiseForGoodInARunWithoutTheFlag) {
  ASSERT_FALSE(run_until(9));
  const JobOptions promising = std::exchange(options, on(""));
  ASSERT_FALSE(run_until(2));
  EXPECT_THAT(log.text(), HasSubstr("no longer reproducible"));
  expect_refusal(promising, "ran without --reproducible");
  run_job();
  EXPECT_EQ(record()["reproducible"], false);
  expect_refusal(promising, "ran without --reproducible");
}

TEST_F(ReproducibleJob, DoesNotHoldWhileARequestHasCrashedTheEngine) {
  const auto crashing = [this] {
    generator = {};
    generator.draw = [](const engine::SequenceRequest& request, size_t) {
      if (request.prompt.back() == '!') throw Error("illegal memory access");
      return 'a';
    };
    return run_job();
  };
  write_text(input_path, "{\"prompt\": \"x\"}\n{\"prompt\": \"!\"}\n");
  for (int run = 0; run < 4; ++run) EXPECT_THAT(crashing, throws_naming("illegal memory access"));
  EXPECT_EQ(crashing().errors.at("engine_crashed"), 1);
  EXPECT_EQ(record()["reproducible"], false);

  generator = {};
  options.retry_failed = true;
  run_job();
  EXPECT_EQ(record()["reproducible"], true);
}

}  // namespace
}  // namespace infer_dist::frontend
