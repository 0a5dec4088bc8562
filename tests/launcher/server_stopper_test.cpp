#include "launcher/server_stopper.h"

#include <gtest/gtest.h>

#include <csignal>

// Signals, and what clients see, are tested in tests/end_to_end/server/test_serve.py.

namespace infer_dist::launcher {
namespace {

TEST(ServerStopperDeathTest, ARequestCannotHoldUpTheDrainForEver) {
  const auto drain = [] {
    dist::Watchdog watchdog;
    frontend::CompletionService service(1);
    service.open({});
    const std::shared_ptr<void> endless = service.open_request();
    watchdog.request_stop(SIGTERM);
    const std::jthread stopper = start_server_stopper(watchdog, &service, std::chrono::seconds(0));
    std::this_thread::sleep_for(std::chrono::seconds(200));
  };
  EXPECT_EXIT(drain(), testing::ExitedWithCode(75), "cutting off 1 open request, because 0 s have passed");
}

}  // namespace
}  // namespace infer_dist::launcher
