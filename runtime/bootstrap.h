#pragma once

#include <functional>

#include "dist/agreement.h"
#include "dist/world.h"
#include "launcher/options.h"

namespace infer_dist {

using OptionReader = Options (*)(std::span<const std::string>);

// The life of a rank: it joins the others, runs `task`, and leaves. A SharedFailure goes to `refused`, on all
// ranks and while they are still joined. Any other failure, once they have joined, ends the process.
void run_ranks(const std::vector<std::string>& arguments, OptionReader read,
               const std::function<void(const World&, const Options&)>& task,
               const std::function<void(const World&, const SharedFailure&)>& refused);

}  // namespace infer_dist
