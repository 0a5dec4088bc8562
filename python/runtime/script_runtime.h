#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/runtime.h"

namespace infer_dist::python {

// A Runtime for a script that all ranks run: it is paused between calls, and every rank gets the results. All
// methods are collective.
class ScriptRuntime {
 public:
  struct Outputs {
    int64_t first_id = 0;
    std::vector<std::string> lists;  // JSON lists that together hold each request's `output_json`, in order
  };

  // Loads the model.
  ScriptRuntime(const runtime::RuntimeConfig& config, const dist::World& world);

  runtime::Runtime& runtime() { return runtime_; }

  // A JSON object with the default sampling settings and the context's length.
  std::string describe();

  // Answers request lines. `chat_template`, unless it is empty, replaces the model's. Returns nothing if
  // `interrupted`, which only the first rank calls, returns true before the end.
  std::optional<Outputs> complete(std::span<const std::string> requests, const std::string& chat_template,
                                  bool shows_progress, const std::function<bool()>& interrupted);

 private:
  frontend::ModelContext context_with(const std::string& chat_template);

  runtime::RuntimeConfig config_;
  dist::HostGroup& ranks_;
  runtime::Runtime runtime_;
  int64_t requests_ = 0;  // answered so far
  // The last template that a call gave, and the model's text side with it.
  std::string other_template_;
  std::optional<runtime::ModelText> other_text_;
};

}  // namespace infer_dist::python
