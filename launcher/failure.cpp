#include "dist/agreement.h"
#include "dist/watchdog.h"
#include "launcher/commands.h"

namespace infer_dist {

void abort_on_lone_failure(const World& world, const std::function<void()>& task) {
  try {
    task();
  } catch (const SharedFailure&) {
    throw;
  } catch (const std::exception& error) {
    const Communicator& ranks = world.ranks();
    world.watchdog().fail((ranks.size() > 1 ? name_rank(ranks.rank()) + ": " : "") + cause_of(error));
  }
}

}  // namespace infer_dist
