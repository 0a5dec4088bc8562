#include "tests/dist/conformance.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "dist/agreement.h"
#include "dist/host_group.h"
#include "dist/self_test.h"
#include "tests/support/errors.h"

// No test here returns early on a failure, which would leave the other ranks waiting.

namespace infer_dist::dist {
namespace {

constexpr DType every_dtype[] = {DType::float32, DType::float16, DType::bfloat16, DType::int32, DType::uint8};
// Odd, and more than the host reduces at a time.
constexpr int64_t element_count = 1101;

// Small whole numbers, so that the sums and products of four are exact in every type.
std::vector<float> values_of_rank(int rank, DType dtype) {
  std::vector<float> values(element_count);
  for (int64_t i = 0; i < element_count; ++i) {
    const int64_t mixed = i / (rank + 1) + i / 97 + rank;
    values[i] = static_cast<float>(dtype == DType::uint8 ? mixed % 4 : mixed % 7 - 3);
  }
  return values;
}

// Elements in a backend's memory.
class Elements {
 public:
  Elements(Backend& backend, DType dtype, int64_t count)
      : backend_(backend), dtype_(dtype), count_(count), buffer_(backend.allocate(count * size_of(dtype))) {
    write(std::vector<float>(count, 99));
  }

  std::byte* at(int64_t index = 0) const { return buffer_.get() + index * size_of(dtype_); }

  void write(const std::vector<float>& values, int64_t first = 0) const {
    std::vector<int32_t> whole(values.begin(), values.end());
    std::vector<uint8_t> bytes(whole.begin(), whole.end());
    if (dtype_ != DType::uint8) bytes.resize(values.size() * size_of(dtype_));
    if (dtype_ == DType::int32) std::memcpy(bytes.data(), whole.data(), bytes.size());
    if (is_float(dtype_))
      convert_elements(values.data(), DType::float32, bytes.data(), dtype_, std::ssize(values));
    backend_.write(at(first), bytes.data(), std::ssize(bytes));
  }

  std::vector<float> read() const {
    std::vector<int32_t> words(count_);
    backend_.read(words.data(), at(), count_ * size_of(dtype_));
    std::vector<float> values(words.begin(), words.end());
    if (dtype_ == DType::uint8)
      std::copy_n(reinterpret_cast<const uint8_t*>(words.data()), count_, values.begin());
    if (is_float(dtype_)) convert_elements(words.data(), dtype_, values.data(), DType::float32, count_);
    return values;
  }

 private:
  Backend& backend_;
  DType dtype_;
  int64_t count_;
  Buffer buffer_;
};

// A graph first runs on other data, so that what is checked is a second replay.
void fill_and_run(Backend& backend, const std::function<void()>& fill,
                  const std::function<void()>& collective) {
  const bool captured = Collectives::GetParam().captured;
  const std::function<void()> launch = captured ? backend.capture(collective) : collective;
  const std::unique_ptr<Event> done = backend.make_event();
  const auto run = [&] {
    launch();
    done->record();
    done->wait();
  };
  if (captured) run();
  fill();
  run();
}

std::vector<float> reduced_values(int ranks, DType dtype, Reduction reduction) {
  std::vector<float> total = values_of_rank(0, dtype);
  for (int rank = 1; rank < ranks; ++rank) {
    std::ranges::transform(total, values_of_rank(rank, dtype), total.begin(), [&](float a, float b) {
      if (reduction == Reduction::min) return std::min(a, b);
      if (reduction == Reduction::max) return std::max(a, b);
      return reduction == Reduction::product ? a * b : a + b;
    });
  }
  if (reduction != Reduction::mean) return total;
  for (float& value : total) {
    value /= static_cast<float>(ranks);
    if (!is_float(dtype)) value = std::trunc(value);
  }
  return total;
}

// NCCL divides before it adds, and rounds each term and each partial sum.
float mean_tolerance(DType dtype) {
  if (dtype == DType::bfloat16) return 0x1p-5F;
  if (dtype == DType::float16) return 0x1p-8F;
  return dtype == DType::float32 ? 0x1p-20F : 0;
}

void check_all_reduce(Reduction reduction) {
  Collectives::GetParam().on_each_rank([&](Communicator& group, Backend& backend) {
    for (const DType dtype : every_dtype) {
      const std::vector<float> own = values_of_rank(group.rank(), dtype);
      const std::vector<float> expected = reduced_values(group.size(), dtype, reduction);
      const float tolerance = reduction == Reduction::mean ? mean_tolerance(dtype) : 0;
      for (const bool in_place : {false, true}) {
        SCOPED_TRACE(fmt::format("rank {}, {}, in place: {}", group.rank(), name_of(dtype), in_place));
        const Elements input(backend, dtype, element_count);
        const Elements apart(backend, dtype, element_count);
        const Elements& output = in_place ? input : apart;
        fill_and_run(
            backend, [&] { input.write(own); },
            [&] { group.all_reduce(input.at(), output.at(), element_count, dtype, reduction); });
        EXPECT_THAT(output.read(), testing::Pointwise(testing::FloatNear(tolerance), expected));
        EXPECT_TRUE(in_place || input.read() == own);
      }
    }
  });
}

TEST_P(Collectives, Sum) { check_all_reduce(Reduction::sum); }
TEST_P(Collectives, Product) { check_all_reduce(Reduction::product); }
TEST_P(Collectives, Min) { check_all_reduce(Reduction::min); }
TEST_P(Collectives, Max) { check_all_reduce(Reduction::max); }
TEST_P(Collectives, Mean) { check_all_reduce(Reduction::mean); }

TEST_P(Collectives, RefuseToReduceOtherTypes) {
  for (const DType dtype : {DType::int64, DType::float8_e4m3}) {
    GetParam().on_each_rank([&](Communicator& group, Backend& backend) {
      const Buffer buffer = backend.allocate(size_of(dtype));
      EXPECT_THAT([&] { group.all_reduce(buffer.get(), buffer.get(), 1, dtype, Reduction::sum); },
                  throws_naming("cannot carry", name_of(dtype)));
    });
  }
}

TEST_P(Collectives, AllGatherGoesRankByRank) {
  GetParam().on_each_rank([](Communicator& group, Backend& backend) {
    for (const DType dtype : every_dtype) {
      std::vector<float> expected;
      for (int rank = 0; rank < group.size(); ++rank)
        std::ranges::copy(values_of_rank(rank, dtype), std::back_inserter(expected));
      for (const bool in_place : {false, true}) {
        const Elements apart(backend, dtype, element_count);
        const Elements output(backend, dtype, element_count * group.size());
        const Elements& input = in_place ? output : apart;
        const int64_t first = in_place ? group.rank() * element_count : 0;
        fill_and_run(
            backend, [&] { input.write(values_of_rank(group.rank(), dtype), first); },
            [&] { group.all_gather(input.at(first), output.at(), element_count, dtype); });
        EXPECT_EQ(output.read(), expected) << name_of(dtype) << ", in place: " << in_place;
      }
    }
  });
}

TEST_P(Collectives, BroadcastFromEachRoot) {
  GetParam().on_each_rank([](Communicator& group, Backend& backend) {
    int root = 0;
    for (const DType dtype : every_dtype) {
      const Elements buffer(backend, dtype, element_count);
      fill_and_run(
          backend, [&] { buffer.write(values_of_rank(group.rank(), dtype)); },
          [&] { group.broadcast(buffer.at(), element_count, dtype, root); });
      EXPECT_EQ(buffer.read(), values_of_rank(root, dtype)) << name_of(dtype) << " from " << root;
      root = (root + 1) % group.size();
    }
  });
}

// Empty on the first rank, and with zero bytes on the others.
std::string text_of_rank(int rank) { return std::string(rank, '\0') + std::string(rank * 700, 'x'); }

TEST_P(Collectives, PassTheSelfTest) {
  GetParam().on_each_rank([](Communicator& group, Backend& backend) {
    EXPECT_NO_THROW(self_test(group, "the group", &backend));
  });
}

TEST_P(Agreement, TextsOfAnyLengthArrive) {
  GetParam().on_each_rank([](Communicator& group, Backend&) {
    std::vector<std::string> all;
    for (int root = 0; root < group.size(); ++root) {
      all.push_back(text_of_rank(root));
      EXPECT_EQ(broadcast_text(group, text_of_rank(group.rank()), root), all.back());
    }
    EXPECT_EQ(gather_texts(group, text_of_rank(group.rank())), all);
    EXPECT_EQ(gather_texts(group, ""), std::vector<std::string>(group.size()));
  });
}

using Way = void (*)(Communicator&, const std::function<void()>&);

// "input: MESSAGE", "other: MESSAGE" or "none"
std::string shared_failure(Way way, Communicator& group, const std::function<void()>& task) {
  try {
    way(group, task);
    return "none";
  } catch (const SharedFailure& failure) {
    return fmt::format("{}: {}", failure.bad_input() ? "input" : "other", failure.what());
  }
}

TEST_P(Collectives, SendAndReceivePassElementsDownAChain) {
  GetParam().on_each_rank([](Communicator& group, Backend& backend) {
    const int rank = group.rank();
    for (const DType dtype : every_dtype) {
      const Elements elements(backend, dtype, element_count);
      fill_and_run(
          backend, [&] { elements.write(values_of_rank(rank, dtype)); },
          [&] {
            if (rank > 0) group.receive(elements.at(), element_count, dtype, rank - 1);
            if (rank + 1 < group.size()) group.send(elements.at(), element_count, dtype, rank + 1);
          });
      EXPECT_EQ(elements.read(), values_of_rank(0, dtype)) << name_of(dtype);
    }
  });
}

TEST_P(Agreement, SplitOrdersEachColourByKey) {
  GetParam().on_each_rank([](Communicator& group, Backend&) {
    const int32_t rank = group.rank();
    const auto part = dynamic_cast<HostGroup&>(group).split(rank % 2, -rank);
    std::vector<int32_t> members(part->size());
    part->all_gather(&rank, members.data(), 1, DType::int32);
    std::vector<int32_t> expected;
    for (int32_t other = group.size() - 1; other >= 0; --other) {
      if (other % 2 == rank % 2) expected.push_back(other);
    }
    EXPECT_EQ(members, expected);
  });
}

TEST_P(Agreement, PostingDoesNotWaitAndKeepsTheOrder) {
  GetParam().on_each_rank([](Communicator& ranks, Backend&) {
    auto& group = dynamic_cast<HostGroup&>(ranks);
    if (group.size() == 1) return;
    const int before = (group.rank() + group.size() - 1) % group.size();
    const std::string longer(1 << 20, 'x');
    EXPECT_FALSE(group.poll(before));
    run_together(group, [] {});
    for (const std::string& message : {longer, std::string(), std::to_string(group.rank())})
      group.post(message, (group.rank() + 1) % group.size());
    EXPECT_TRUE(group.take(before) == longer);
    EXPECT_EQ(group.take(before), "");
    std::optional<std::string> last;
    while (!last) last = group.poll(before);
    EXPECT_EQ(*last, std::to_string(before));
    group.flush();
    run_together(group, [] {});
  });
}

TEST_P(Agreement, RunTogetherSharesTheLowestFailure) {
  GetParam().on_each_rank([](Communicator& group, Backend&) {
    int calls = 0;
    EXPECT_EQ(shared_failure(run_together, group, [&] { ++calls; }), "none");
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(shared_failure(run_together, group, [] { throw InputError("{{bad}}"); }), "input: {bad}");
    EXPECT_EQ(shared_failure(run_together, group, [] { throw std::runtime_error(""); }), "other: ");
    if (group.size() == 1) return;

    const auto all_but_the_first = [&] {
      if (group.rank() == 1) throw Error("broken");
      if (group.rank() > 1) throw InputError("bad");
    };
    EXPECT_THAT(shared_failure(run_together, group, all_but_the_first),
                testing::MatchesRegex("other: rank 1 on .+: broken"));
  });
}

TEST_P(Agreement, RunOnFirstSharesItsFailure) {
  GetParam().on_each_rank([](Communicator& group, Backend&) {
    int calls = 0;
    EXPECT_EQ(shared_failure(run_on_first, group, [&] { ++calls; }), "none");
    EXPECT_EQ(calls, group.rank() == 0 ? 1 : 0);
    EXPECT_EQ(shared_failure(run_on_first, group, [] { throw InputError("bad"); }), "input: bad");
    EXPECT_EQ(shared_failure(run_on_first, group, [] { throw Error("broken"); }), "other: broken");
  });
}

}  // namespace
}  // namespace infer_dist::dist
