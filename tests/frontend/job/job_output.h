#pragma once

#include <map>
#include <string>

#include "tests/frontend/job/job_fixture.h"

namespace infer_dist::frontend {

// A fixture for jobs with -o, which the tests interrupt and resume.
class JobOutput : public JobFixture {
 protected:
  JobOutput() {
    // Lengths vary, so results finish out of order. Line 21 repeats an id, and line 8 is broken.
    for (int line = 1; line <= 24; ++line) {
      requests += fmt::format(R"({{"custom_id": "r{}", "prompt": "x", "max_tokens": {}{})",
                              line % 20 + line / 22 * 50, 1 + line * 5 % 7, line == 8 ? "\n" : "}\n");
    }
    write_text(input_path, requests);
  }

  // Runs the job and makes it fail at this step, as if killed. Returns true if it completed before that.
  bool run_until(int step) {
    generator = {};
    generator.before_step = [this, step] {
      if (generator.steps == step) throw Error("lost the device");
    };
    bool complete = true;
    try {
      run_job();
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "lost the device");
      std::filesystem::remove(options.output.string() + ".crashes");
      complete = false;
    }
    generator = {};
    return complete;
  }

  std::string uninterrupted_output() {
    JobOptions plain = options;
    plain.output.clear();
    BatchJob(plain).run(context, generator);
    return stream.text();
  }

  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> contents;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
      contents[entry.path().filename()] = entry.is_regular_file() ? read_file(entry.path()) : "";
    }
    contents.erase("results.jsonl.lock");  // it changes with every heartbeat
    return contents;
  }

  // Without the part of the record that tells two runs apart.
  static std::map<std::string, std::string> without_latest_run(std::map<std::string, std::string> contents) {
    Json parsed = Json::parse(contents.at("results.jsonl.meta.json"));
    parsed.erase("latest_run");
    contents["results.jsonl.meta.json"] = parsed.dump();
    return contents;
  }

  void expect_refusal(const JobOptions& job, const std::string& cause) const {
    const auto before = files();
    EXPECT_THAT([&] { BatchJob opened(job); }, throws_naming<InputError>(cause));
    EXPECT_EQ(files(), before);
  }

  Json record() const { return Json::parse(read_file(record_path)); }

  std::string requests;
  const std::filesystem::path journal_path = folder / "results.jsonl.partial";
  const std::filesystem::path record_path = folder / "results.jsonl.meta.json";
};

}  // namespace infer_dist::frontend
