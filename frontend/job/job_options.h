#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <string>

namespace infer_dist {

// What the job's record says about the program and the model.
struct JobIdentity {
  std::string program_version;
  std::string device;
  // A job resumes only while these two, and its input, stay the same.
  std::string model_hash;
  std::map<std::string, std::string> settings;  // those that change answers, the request defaults included
  // The build and the kind of device of a reproducible job, on which alone it resumes as one. Else empty.
  std::string reproducible_on;
};

// Who runs the job this time.
struct JobOwner {
  std::string host;
  std::string slurm_job;  // empty outside SLURM
  int64_t restarts = 0;   // how often SLURM has requeued that job
};

struct JobOptions {
  std::filesystem::path input;   // "-" is standard input
  std::filesystem::path output;  // when empty or "-", results go to `stream` and no files are kept
  bool overwrite = false;
  bool retry_failed = false;
  JobIdentity identity;
  JobOwner owner;
  std::chrono::milliseconds heartbeat{1000};       // of the lease; the same for all who share an output
  std::chrono::milliseconds save_interval{10000};  // of unfinished samples, at the least
  std::FILE* stream = stdout;
  std::FILE* log = stderr;  // for progress, warnings and the closing counts; may be null
};

}  // namespace infer_dist
