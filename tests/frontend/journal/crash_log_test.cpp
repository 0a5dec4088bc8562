#include <set>

#include "tests/frontend/job/job_output.h"

namespace infer_dist::frontend {
namespace {

class Crashes : public JobOutput {
 protected:
  using Fault = std::function<bool(const engine::SequenceRequest&, size_t position)>;

  void write_requests(const std::set<int>& poisoned) {
    requests.clear();
    for (int line = 1; line <= 200; ++line) {
      requests += fmt::format("{{\"prompt\": \"{}\", \"max_tokens\": {}}}\n",
                              poisoned.contains(line) ? "!" : "x", 6 + line % 5);
    }
    write_text(input_path, requests);
  }

  // Returns true if the job completed.
  bool run_with(const Fault& fault) {
    generator = {};
    generator.capacity = 70;
    generator.draw = [&](const engine::SequenceRequest& request, size_t position) {
      if (fault(request, position)) throw Error("illegal memory access");
      return 'a';
    };
    try {
      run_job();
      return true;
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "illegal memory access");
      return false;
    }
  }

  std::set<int> condemned() const {
    std::set<int> lines;
    const std::vector<Json> results = parse_lines(read_file(options.output));
    EXPECT_EQ(results.size(), 200);
    for (const Json& result : results) {
      if (result["error"].is_null()) continue;
      EXPECT_EQ(result["error"]["code"], "engine_crashed");
      lines.insert(result["line"].get<int>());
    }
    return lines;
  }

  static bool poison(const engine::SequenceRequest& request, size_t position) {
    return request.prompt.back() == '!' && position == 5;
  }
};

TEST_F(Crashes, OnlyTheRequestsAtFaultGetAnError) {
  for (const std::set<int>& poisoned : {std::set{1}, {200}, {37, 38}, {5, 60, 150}}) {
    std::filesystem::remove(options.output);
    write_requests(poisoned);
    for (size_t crashes = 1; !run_with(poison); ++crashes) ASSERT_LE(crashes, 5 * poisoned.size());
    EXPECT_EQ(condemned(), poisoned);
    EXPECT_EQ(files().size(), 3);
  }
  EXPECT_GT(generator.most_running, 16);  // after the suspects, batches are full again

  options.retry_failed = true;
  for (int crashes = 1; !run_with(poison); ++crashes) ASSERT_LE(crashes, 15);
  EXPECT_EQ(condemned().size(), 3);
  EXPECT_TRUE(run_with([](auto&&...) { return false; }));
  EXPECT_THAT(condemned(), testing::IsEmpty());
}

TEST_F(Crashes, AnEngineThatFailsOnAnythingCondemnsNothing) {
  write_requests({});
  for (int run = 0; run < 12; ++run) ASSERT_FALSE(run_with([](auto&&...) { return true; }));
  EXPECT_TRUE(run_with(poison));
  EXPECT_THAT(condemned(), testing::IsEmpty());
}

TEST_F(Crashes, FailuresAtDifferentTokensCondemnNothing) {
  write_requests({1});
  for (size_t run = 0; run < 7; ++run) {
    ASSERT_FALSE(run_with([&](const engine::SequenceRequest& request, size_t position) {
      return request.prompt.back() == '!' && position == 2 + run;
    }));
  }
  EXPECT_THAT(log.text(), HasSubstr("run 1 at a time"));
  EXPECT_TRUE(run_with([](auto&&...) { return false; }));
  EXPECT_THAT(condemned(), testing::IsEmpty());
}

}  // namespace
}  // namespace infer_dist::frontend
