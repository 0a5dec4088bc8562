#pragma once

#include <functional>
#include <string>
#include <vector>

// Runs the inference engine inside another program; docs/library.md is the reference.

namespace infer_dist {

// A loaded model. Do not derive from it: the library may add methods.
class Session {
 public:
  // Runs the requests as one batch, and returns their results in the same order. Requests and results are
  // JSON, like the lines of a job's input and output. An invalid request gets an error result. Calls must not
  // overlap.
  virtual std::vector<std::string> complete(const std::vector<std::string>& requests) = 0;

 protected:
  ~Session() = default;
};

// Loads a model, calls `work` on the first rank, and unloads the model. `flags` are a job's command-line
// flags, such as {"--model", "M", "--max-tokens", "64"}. Under mpirun, every rank calls this once with the
// same flags.
//
// Invalid flags, or a model that cannot be loaded, throw a std::runtime_error on all ranks. An exception from
// `work` is rethrown on the first rank. If a device or a rank fails, every process exits with code 1.
void run_session(const std::vector<std::string>& flags, const std::function<void(Session&)>& work);

}  // namespace infer_dist
