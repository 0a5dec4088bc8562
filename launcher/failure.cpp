#include "dist/agreement.h"
#include "launcher/commands.h"
#include "launcher/log.h"

namespace infer_dist {

void abort_on_lone_failure(const World& world, const std::function<void()>& task) {
  try {
    task();
  } catch (const SharedFailure&) {
    throw;
  } catch (const std::exception& error) {
    const Communicator& ranks = world.ranks();
    say(fmt::format("error: {}{}", ranks.size() > 1 ? name_rank(ranks.rank()) + ": " : "", error.what()));
    world.abort(exit_code::failed);
  }
}

}  // namespace infer_dist
