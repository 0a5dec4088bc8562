#include <algorithm>
#include <thread>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "launcher/commands.h"
#include "runtime/log.h"
#include "runtime/model_files.h"
#include "weights/formats/convert.h"

namespace infer_dist::launcher {

int run_convert(const dist::World& world, const Options& options) {
  const auto begun = std::chrono::steady_clock::now();
  const runtime::ModelFiles model = runtime::open_model(world.ranks(), options.config.model);
  dist::run_on_first(world.ranks(), [&] {
    const int threads = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 2, 8);
    weights::convert_checkpoint(model.weights(), options.output,
                                {options.shards, options.overwrite, threads, stderr});
    int64_t bytes = 0;
    const std::vector<TensorInfo> tensors = model.weights().tensors();
    for (const TensorInfo& tensor : tensors) bytes += tensor.bytes();
    runtime::say(fmt::format("wrote {} ({}) to {} in {:.1f} s",
                             runtime::count_of(std::ssize(tensors), "tensor"), format_bytes(bytes),
                             quote(options.output), runtime::seconds_since(begun)));
  });
  return exit_code::complete;
}

}  // namespace infer_dist::launcher
