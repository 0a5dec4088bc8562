#include "dist/window.h"

#include <gmock/gmock.h>

#include "core/base/error.h"
#include "tests/support/thread_ranks.h"

namespace infer_dist::dist {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Window, IsNotUsedWithTheVersionsOfNcclThatSumStaleData) {
  for (const int version : {22803, 22809, 22907, 23004})
    EXPECT_FALSE(symmetric_kernels_wait(version)) << version;
  for (const int version : {22707, 23005, 23100}) EXPECT_TRUE(symmetric_kernels_wait(version)) << version;
}

// A library that notes what is done to it, and refuses the step that it is told to.
struct NotingLibrary {
  std::string refused;
  std::vector<std::string> calls;
  std::byte memory{};

  void step(const std::string& name) {
    if (name == refused) throw Error("cannot {}", name);
    calls.push_back(name);
  }

  Window make(Communicator& group) {
    const auto allocate = [this](int64_t) {
      step("allocate");
      return Buffer(&memory, [this](std::byte*) { step("free"); });
    };
    const auto register_memory = [this](std::byte* data, int64_t) {
      step("register");
      return std::shared_ptr<void>(data, [this](void*) { step("deregister"); });
    };
    return make_window(group, 1, {allocate, register_memory});
  }
};

TEST(WindowTest, IsWithdrawnBeforeItsMemoryIsFreed) {
  on_thread_ranks(3, [](Communicator& group) {
    NotingLibrary library;
    Window window = library.make(group);
    EXPECT_EQ(window.memory.get(), &library.memory);
    EXPECT_EQ(window.refusal, "");
    EXPECT_THAT(library.calls, ElementsAre("allocate", "register"));
    window.memory.reset();
    EXPECT_THAT(library.calls, ElementsAre("allocate", "register", "deregister", "free"));
  });
}

TEST(WindowTest, NoRankRegistersWhenOneHasNoMemory) {
  on_thread_ranks(3, [](Communicator& group) {
    NotingLibrary library{group.rank() == 2 ? "allocate" : ""};
    const Window window = library.make(group);
    EXPECT_EQ(window.memory, nullptr);
    EXPECT_THAT(window.refusal, testing::AllOf(HasSubstr("rank 2"), HasSubstr("cannot allocate")));
    if (group.rank() == 2) return;
    EXPECT_THAT(library.calls, ElementsAre("allocate", "free"));
  });
}

TEST(WindowTest, AllRanksWithdrawWhenOneIsRefused) {
  on_thread_ranks(3, [](Communicator& group) {
    NotingLibrary library{group.rank() == 1 ? "register" : ""};
    const Window window = library.make(group);
    EXPECT_EQ(window.memory, nullptr);
    EXPECT_THAT(window.refusal, testing::AllOf(HasSubstr("rank 1"), HasSubstr("cannot register")));
    if (group.rank() == 1) {
      EXPECT_THAT(library.calls, ElementsAre("allocate", "free"));
    } else {
      EXPECT_THAT(library.calls, ElementsAre("allocate", "register", "deregister", "free"));
    }
  });
}

}  // namespace
}  // namespace infer_dist::dist
