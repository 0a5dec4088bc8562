#include "frontend/journal/lease.h"

#include <sys/file.h>

#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class Leases : public JobOutput {
 protected:
  Leases() {
    options.owner = {"node1", "77", 0};
    options.heartbeat = std::chrono::milliseconds(5);
  }

  // Writes the .lock file that a killed job leaves behind.
  void leave_lease(const std::string& host, const std::string& job) const {
    std::filesystem::remove(path);
    write_text(path,
               Json{{"host", host}, {"process", 4242}, {"slurm_job", job}, {"restarts", 0}, {"token", "old"}}
                   .dump());
  }
  bool waited() const { return log.text().find("waiting to see") != std::string::npos; }

  const std::filesystem::path path = folder / "results.jsonl.lock";
};

TEST_F(Leases, AHolderOnAnotherHostIsKnownByItsHeartbeat) {
  const Lease held(path, options);
  options.owner = {"node2", "78", 1};
  options.heartbeat = std::chrono::milliseconds(500);  // generous, for a loaded machine
  EXPECT_THAT([&] { Lease second(path, options); }, throws_naming<InputError>("on node1, SLURM job 77"));
  EXPECT_TRUE(waited());
}

TEST_F(Leases, ADeadHolderOnThisHostCostsNoWait) {
  leave_lease("node1", "12");
  EXPECT_EQ(run_job().requests, 24);
  EXPECT_FALSE(waited());
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(Leases, ASilentOneExpiresEvenIfItsLockLingers) {
  leave_lease("node2", "12");
  const File lingering(path, File::Mode::update);
  ASSERT_EQ(flock(lingering.descriptor(), LOCK_EX), 0);
  EXPECT_EQ(run_job().requests, 24);
  EXPECT_THAT(log.text(), HasSubstr("process 4242 on node2, SLURM job 12"));
}

TEST_F(Leases, AnEmptyOneExpires) {
  write_text(path, "");
  EXPECT_EQ(run_job().requests, 24);
}

TEST_F(Leases, ARequeuedJobDisplacesItsEarlierRunWhichWritesNoMore) {
  const std::string expected = uninterrupted_output();
  generator = {};
  generator.before_step = [&] {
    if (generator.steps != 6) return;
    JobOptions requeued = options;
    requeued.owner = {"node2", "77", 1};
    ScriptedGenerator other;
    BatchJob(requeued).run(context, other);
  };
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("results.jsonl.lock"));
  EXPECT_FALSE(waited());
  EXPECT_EQ(read_file(options.output), expected);
  EXPECT_EQ(record()["state"], "complete");
}

TEST_F(Leases, ADisplacedHolderLeavesItsSuccessorsFile) {
  std::optional<Lease> first(std::in_place, path, options);
  options.owner.restarts = 1;
  const Lease second(path, options);
  EXPECT_THAT([&] { first->check(); }, throws_naming<Error>("has taken over"));
  first.reset();
  EXPECT_TRUE(std::filesystem::exists(path));
}

TEST_F(Leases, OverwriteNeverStartsAfreshOnARequeue) {
  ASSERT_FALSE(run_until(12));
  options.overwrite = true;
  options.owner.restarts = 1;
  JobOptions other = options;
  other.model.hash = ready_hash("other");
  expect_refusal(other, "in a job that has not been requeued");
  run_job();
  EXPECT_LT(generator.added.size(), 22);
  EXPECT_TRUE(BatchJob(options).finished());
}

}  // namespace
}  // namespace infer_dist::frontend
