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

#include "frontend/table/input_options.h"

// The configuration of a BatchJob.

namespace infer_dist::frontend {

// The program and the settings, as a job's record stores them.
struct JobIdentity {
  std::string program_version;
  std::string device;
  // The settings that affect results, including the request defaults. A job resumes only if they are
  // unchanged.
  std::map<std::string, std::string> settings;
  // With --reproducible, the build and the kind of device, which a reproducible resume must match. Else
  // empty.
  std::string reproducible_on;
};

// Identifies the model that a job runs. A job resumes only with the same model.
struct JobModel {
  // A hash of all the model's bytes, which is computed in the background. A new job generates meanwhile, but
  // saves nothing until the hash is known.
  std::shared_future<std::string> hash;
  // Computes the hash that version 2 records used. Only called to resume such a job.
  std::function<std::string()> hash_in_record_v2;
  // The context length that the settings ask for, which a small KV cache may not reach. 0 means the engine's.
  int32_t context_length = 0;
};

// The host and SLURM job of this run, which the lease names.
struct JobOwner {
  std::string host;
  std::string slurm_job;  // empty outside SLURM
  int64_t restarts = 0;   // how often SLURM has requeued that job
};

// How a run was started, for people who read the record later. A resume compares none of it.
struct JobOrigin {
  std::vector<std::string> command;
  std::string directory;            // the working directory
  std::vector<std::string> inputs;  // absolute paths, or "-"
  std::string model_path;
  std::string model_commit;  // empty unless the model is from the hub
};

struct JobOptions {
  std::vector<std::filesystem::path> inputs;  // "-" is standard input
  InputOptions reading;                       // BatchJob fills in its `output` and `log`
  std::filesystem::path output;               // when empty, results go to `stream` and no files are kept
  bool overwrite = false;
  bool retry_failed = false;
  bool retry_length = false;
  JobIdentity identity;
  JobModel model;
  JobOwner owner;
  JobOrigin origin;
  std::chrono::milliseconds heartbeat{1000};       // the lease's renewal period; must be equal for all runs
  std::chrono::milliseconds save_interval{10000};  // the least time between saves of unfinished samples
  // How long the job waits for a signal after its input pipe closes. Ctrl-C or a terminating mpirun may close
  // the pipe before the signal arrives, and the job must not mistake that EOF for the end of its input.
  std::chrono::milliseconds signal_delay{0};
  std::FILE* stream = stdout;
  bool stream_passes_mpirun = false;  // mpirun can lose or corrupt lines, so only one result is allowed
  std::FILE* log = stderr;            // for progress, warnings and the summary; may be null
};

}  // namespace infer_dist::frontend
