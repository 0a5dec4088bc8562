#include "dist/self_test.h"

#include <algorithm>
#include <vector>

#include "core/base/error.h"
#include "dist/world.h"

namespace infer_dist::dist {
namespace {

using Elements = std::vector<int32_t>;

// MPI and NCCL send long messages by other protocols than short ones, and often over other links.
constexpr int64_t short_count = 3;
constexpr int64_t long_count = int64_t{1} << 16;

// A rank's input. The values differ by rank and index, and are small enough that no sum overflows.
Elements elements_of(int rank, int64_t count) {
  Elements elements(count);
  for (int64_t i = 0; i < count; ++i)
    elements[i] = static_cast<int32_t>((rank * int64_t{977} + i * 31) % 8191 + 1);
  return elements;
}

// Runs `call` on `input` and on an output of `count` zeros, and returns that output.
Elements outcome_on(Backend* device, Elements input, size_t count,
                    const std::function<void(void* input, void* output)>& call) {
  Elements output(count);
  if (device == nullptr) {
    call(input.data(), output.data());
    return output;
  }
  const auto bytes = [](const Elements& elements) { return std::ssize(elements) * int64_t{sizeof(int32_t)}; };
  const Buffer from = device->allocate(bytes(input));
  const Buffer to = device->allocate(bytes(output));
  device->write(from.get(), input.data(), bytes(input));
  device->write(to.get(), output.data(), bytes(output));
  const std::unique_ptr<Event> done = device->make_event();
  call(from.get(), to.get());
  done->record();
  done->wait();
  device->read(output.data(), to.get(), bytes(output));
  return output;
}

}  // namespace

void self_test(Communicator& group, std::string_view name, Backend* device) {
  if (group.size() == 1) return;
  std::string fault;
  const auto check = [&](std::string_view collective, const Elements& input, const Elements& expected,
                         const std::function<void(void*, void*)>& call) {
    Elements output;
    try {
      output = outcome_on(device, input, expected.size(), call);
    } catch (const Error& error) {
      // Print the cause now. The other ranks may hang in this collective, and would then never join the
      // exchange of errors after which it is normally printed.
      fmt::print(stderr, "warning: {} on {} failed: {}\n", collective, host_name(), error.what());
      throw;
    }
    const auto [got, wanted] = std::ranges::mismatch(output, expected);
    if (got == output.end() || !fault.empty()) return;
    fault = fmt::format("{} gave {} instead of {} as element {} of {}", collective, *got, *wanted,
                        got - output.begin(), output.size());
  };
  const int last = group.size() - 1;
  // In a large group each rank sends less, so that the gathered message stays small.
  for (const int64_t count : {short_count, std::min(long_count, 16 * long_count / group.size())}) {
    const Elements own = elements_of(group.rank(), count);
    Elements sums(count);
    Elements gathered;
    for (int rank = 0; rank < group.size(); ++rank) {
      const Elements part = elements_of(rank, count);
      std::ranges::transform(sums, part, sums.begin(), std::plus());
      gathered.insert(gathered.end(), part.begin(), part.end());
    }
    check("all-reduce", own, sums, [&](void* input, void* output) {
      group.all_reduce(input, output, count, DType::int32, Reduction::sum);
    });
    check("all-gather", own, gathered,
          [&](void* input, void* output) { group.all_gather(input, output, count, DType::int32); });
    const bool root = group.rank() == last;  // the root broadcasts its input, and its output stays zero
    check("broadcast", own, root ? Elements(count) : elements_of(last, count),
          [&](void* input, void* output) {
            group.broadcast(root ? input : output, count, DType::int32, last);
          });
  }
  if (!fault.empty()) throw Error("the self-test of {} failed: {}", name, fault);
}

}  // namespace infer_dist::dist
