#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <string>
#include <vector>

namespace infer_dist {

// What the job's record says about the program and its settings.
struct JobIdentity {
  std::string program_version;
  std::string device;
  // Those that change answers, the request defaults included. A job resumes only while they stay the same.
  std::map<std::string, std::string> settings;
  // The build and the kind of device of a reproducible job, on which alone it resumes as one. Else empty.
  std::string reproducible_on;
};

// The model that a job runs. It resumes only on the same one.
struct JobModel {
  // Of all its bytes, which can take a while. A new job runs meanwhile, and saves nothing until it is there.
  std::shared_future<std::string> hash;
  // Called only to compare with a record of version 2.
  std::function<std::string()> hash_in_record_v2;
  // The context that the settings ask for, which a small KV cache may cut. Zero: whatever the engine has.
  int32_t context_length = 0;
};

// Who runs the job this time.
struct JobOwner {
  std::string host;
  std::string slurm_job;  // empty outside SLURM
  int64_t restarts = 0;   // how often SLURM has requeued that job
};

struct JobOptions {
  std::vector<std::filesystem::path> inputs;  // "-" is standard input
  std::filesystem::path output;               // when empty, results go to `stream` and no files are kept
  bool overwrite = false;
  bool retry_failed = false;
  JobIdentity identity;
  JobModel model;
  JobOwner owner;
  std::chrono::milliseconds heartbeat{1000};       // of the lease; the same for all who share an output
  std::chrono::milliseconds save_interval{10000};  // of unfinished samples, at the least
  // Whatever stops a job may close its pipe first. So a job does not complete until this long after that.
  std::chrono::milliseconds signal_delay{0};
  std::FILE* stream = stdout;
  bool stream_passes_mpirun = false;  // which can lose or damage lines, so it gets only one
  std::FILE* log = stderr;            // for progress, warnings and the summary; may be null
};

}  // namespace infer_dist
