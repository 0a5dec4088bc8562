#include <random>
#include <thread>

#include "frontend/protocol/hash.h"
#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class SavedSamples : public JobOutput {
 protected:
  SavedSamples() {
    write_text(input_path, R"({"prompt": "long", "max_tokens": 200}
      {"prompt": "scored", "max_tokens": 150, "logprobs": 3, "echo": true, "n": 2}
      {"prompt": "many", "max_tokens": 90, "n": 7, "return_token_ids": true}
      {"prompt": "short", "max_tokens": 3}
      {"prompt": "stops", "max_tokens": 200, "n": 3, "logprobs": 0, "stop": ["€a€€", "bbbbb"]})");
    reset_generator();
  }

  // Makes the model write "a", "b" and a three-token character, depending only on seed and position.
  void reset_generator() {
    generator = {};
    generator.sizes.context_length = 256;
    generator.draw = [](const engine::SequenceRequest& request, size_t position) -> int32_t {
      const uint64_t hash = stable_hash(std::to_string(position / 3), request.sampling.seed);
      if (hash % 2 == 0) return static_cast<unsigned char>("€"[position % 3]);
      return "ab"[(hash >> (8 + position % 3)) % 2];
    };
  }

  // Runs the job and stops it at this step. Returns false if it completed before that.
  bool stop_at(int step) {
    reset_generator();
    BatchJob job(options);
    generator.before_step = [&] {
      if (generator.steps == step) job.request_stop();
    };
    job.run(context, generator);
    generator.before_step = nullptr;
    return !job.finished();
  }

  const std::filesystem::path samples_path = folder / "results.jsonl.samples";
};

TEST_F(SavedSamples, StopsAtRandomStepsChangeNoByte) {
  const std::string expected = uninterrupted_output();
  std::mt19937 random(11);
  for (int round = 0; round < 6; ++round) {
    std::filesystem::remove(options.output);
    // No run is long enough for the first request, so the job ends only if tokens are kept.
    int runs = 0;
    while (stop_at(runs % 4 == 0 ? 70 : 1 + static_cast<int>(random() % 12))) {
      ASSERT_LT(++runs, 100);
      EXPECT_EQ(record()["state"], "stopped");
    }
    EXPECT_EQ(read_file(options.output), expected);
    EXPECT_EQ(files().size(), 3);
  }
}

TEST_F(SavedSamples, AStopStringMaySpanTheSeam) {
  write_text(input_path, R"({"prompt": "x", "max_tokens": 99, "stop": "END"})");
  const auto run = [&](int stop_step) {
    generator = {};
    generator.sizes.context_length = 256;
    generator.draw = [](const engine::SequenceRequest&, size_t at) {
      return at >= 70 && at < 73 ? "END"[at - 70] : '.';
    };
    BatchJob job(options);
    generator.before_step = [&] {
      if (generator.steps == stop_step) job.request_stop();
    };
    job.run(context, generator);
  };
  run(70);
  run(-1);
  EXPECT_EQ(generator.steps, 1);
  const Json body = parse_lines(read_file(options.output)).at(0)["response"]["body"];
  EXPECT_EQ(body["choices"][0]["text"], std::string(68, '.'));
  EXPECT_EQ(body["choices"][0]["finish_reason"], "stop");
  EXPECT_EQ(body["usage"], Json({{"prompt_tokens", 2}, {"completion_tokens", 71}, {"total_tokens", 73}}));
}

TEST_F(SavedSamples, AreSavedNowAndThenForAJobThatIsNeverStopped) {
  const std::string expected = uninterrupted_output();
  options.save_interval = {};
  reset_generator();
  generator.before_step = [&] {
    if (std::filesystem::exists(samples_path)) throw Error("lost the device");
    std::this_thread::sleep_for(std::chrono::milliseconds(generator.steps > 32 ? 20 : 0));
  };
  EXPECT_THAT([&] { run_job(); }, throws_naming<Error>("lost the device"));
  EXPECT_FALSE(stop_at(-1));
  EXPECT_THAT(log.text(), HasSubstr("generated tokens from an earlier run"));
  EXPECT_EQ(read_file(options.output), expected);
}

TEST_F(SavedSamples, DamageOnlyCostsTheirTokens) {
  const std::string expected = uninterrupted_output();
  std::mt19937 random(3);
  for (int round = 0; round < 10; ++round) {
    std::filesystem::remove(options.output);
    ASSERT_TRUE(stop_at(80));
    std::string bytes = read_file(samples_path);
    const size_t at = bytes.find('\n') + 1 + random() % (round < 4 ? 40 : bytes.size() / 2);
    bytes[at] = static_cast<char>(~bytes[at]);
    write_text(samples_path, round % 2 == 0 ? bytes : bytes.substr(0, at));
    EXPECT_FALSE(stop_at(-1));
    EXPECT_EQ(read_file(options.output), expected);
  }
}

TEST_F(SavedSamples, BelongToTheirJobAndFormat) {
  write_text(input_path, R"({"prompt": "x", "max_tokens": 200})");
  ASSERT_TRUE(stop_at(80));
  JobOptions other = options;
  other.model.hash = ready_hash("other");
  expect_refusal(other, "another model");
  write_text(samples_path, "infer_dist samples 2\n");
  expect_refusal(options, "later format");
  options.overwrite = true;
  EXPECT_FALSE(stop_at(-1));
  EXPECT_EQ(generator.steps, 200);
}

}  // namespace
}  // namespace infer_dist::frontend
