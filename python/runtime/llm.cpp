#include "python/runtime/llm.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <utility>

#include "frontend/protocol/hash.h"
#include "python/runtime/ranks.h"
#include "python/runtime/script_runtime.h"
#include "runtime/config/config_flags.h"
#include "runtime/log.h"

namespace infer_dist::python {
namespace {

// The native half of infer_dist.LLM. Each method is a call on all ranks, which Ctrl-C may detach, so the
// tasks capture by value.
class NativeLlm {
 public:
  NativeLlm(const std::vector<std::string>& flags, std::optional<int32_t> communicator)
      : NativeLlm(Settings(flags), communicator) {}

  int rank() const { return runtime_.ranks().rank(); }

  std::string describe() {
    const auto json = std::make_shared<std::string>();
    run("LLM", "", [=](ScriptRuntime& own) { *json = own.describe(); });
    return *json;
  }

  // Returns the first request's id, and the outputs as JSON lists.
  std::pair<int64_t, std::vector<std::string>> complete(const std::string& method,
                                                        const nanobind::list& lines,
                                                        const std::string& chat_template, bool progress) {
    std::vector<std::string> requests;
    requests.reserve(lines.size());
    for (const nanobind::handle line : lines) {
      const auto bytes = nanobind::cast<nanobind::bytes>(line);
      requests.emplace_back(bytes.c_str(), bytes.size());
    }
    const std::string arguments = runtime_.ranks().size() > 1 ? digest(requests) + chat_template : "";
    const auto shared = std::make_shared<const std::vector<std::string>>(std::move(requests));
    const auto result = std::make_shared<std::optional<ScriptRuntime::Outputs>>();
    run("LLM." + method, arguments, [=, &ranks = runtime_.ranks()](ScriptRuntime& own) {
      *result = own.complete(*shared, chat_template, progress, [&] { return ranks.interrupted(); });
    });
    if (!*result) {  // Ctrl-C has reached another rank
      PyErr_SetNone(PyExc_KeyboardInterrupt);
      throw nanobind::python_error();
    }
    return {(*result)->first_id, std::move((*result)->lists)};
  }

  void load_weights(const std::string& model) {
    run("LLM.load_weights", model, [=](ScriptRuntime& own) { own.runtime().load_weights(model); });
  }
  void reset_prefix_cache() {
    run("LLM.reset_prefix_cache", "", [](ScriptRuntime& own) { own.runtime().reset_prefix_cache(); });
  }
  void sleep(bool keeps_weights) {
    run("LLM.sleep", keeps_weights ? "1" : "2",
        [=](ScriptRuntime& own) { own.runtime().sleep(keeps_weights); });
  }
  void wake_up() {
    run("LLM.wake_up", "", [](ScriptRuntime& own) { own.runtime().wake_up(); });
  }
  void close() { runtime_.close(); }

 private:
  struct Settings {
    explicit Settings(const std::vector<std::string>& flags)
        : config(runtime::parse_config(flags)), hash(digest(flags)) {}

    runtime::RuntimeConfig config;
    std::string hash;
  };

  NativeLlm(const Settings& settings, std::optional<int32_t> communicator)
      : runtime_(Ranks::join(communicator, settings.config.parallel.timeout_seconds),
                 {"LLM", settings.hash, true}, [settings](const dist::World& world) {
                   return std::make_unique<ScriptRuntime>(settings.config, world);
                 }) {}

  static std::string digest(const std::vector<std::string>& texts) {
    uint64_t hash = 0;
    for (const std::string& text : texts) hash = frontend::stable_hash(text, hash);
    return frontend::hash_text(hash);
  }

  void run(std::string name, std::string arguments, std::function<void(ScriptRuntime&)> task) {
    runtime_.run({std::move(name), std::move(arguments), true}, std::move(task));
  }

  Resident<ScriptRuntime> runtime_;
};

}  // namespace

void bind_llm(nanobind::module_& module) {
  nanobind::class_<NativeLlm>(module, "LLM")
      .def(nanobind::init<const std::vector<std::string>&, std::optional<int32_t>>(), nanobind::arg(),
           nanobind::arg().none())
      .def("rank", &NativeLlm::rank)
      .def("describe", &NativeLlm::describe)
      .def("complete", &NativeLlm::complete)
      .def("load_weights", &NativeLlm::load_weights)
      .def("reset_prefix_cache", &NativeLlm::reset_prefix_cache)
      .def("sleep", &NativeLlm::sleep)
      .def("wake_up", &NativeLlm::wake_up)
      .def("close", &NativeLlm::close);
}

}  // namespace infer_dist::python
