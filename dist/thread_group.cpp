#include "dist/thread_group.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "core/base/error.h"
#include "dist/host_reduce.h"
#include "dist/mailboxes.h"

namespace infer_dist::dist {
namespace {

// Describes a collective, to check that all ranks make the same one.
struct Call {
  std::string_view kind;
  int64_t count = 0;
  DType dtype = DType::uint8;
  int detail = 0;  // the reduction or the root

  bool operator==(const Call&) const = default;
};

// The state that a group's threads share.
class Rendezvous {
 public:
  explicit Rendezvous(int size) : calls_(size), inputs_(size) {}

  int size() const { return static_cast<int>(calls_.size()); }

  // Runs `read` on the inputs of all ranks, and returns when every rank is done with them.
  template <typename Read>
  void exchange(int rank, const Call& call, const void* input, const Read& read) {
    calls_[rank] = call;
    inputs_[rank] = input;
    barrier();
    std::string mismatch;
    for (int other = 1; other < size(); ++other) {
      if (calls_[other] == calls_[0]) continue;
      mismatch = fmt::format("rank 0 calls {}, but rank {} calls {}", describe(calls_[0]), other,
                             describe(calls_[other]));
    }
    if (mismatch.empty()) read(std::span<const void* const>(inputs_));
    barrier();
    if (!mismatch.empty()) throw Error("{}", mismatch);
  }

  Mailboxes& transfers() { return transfers_; }
  Mailboxes& messages() { return messages_; }

  void leave(int rank) {
    transfers_.leave(rank);
    messages_.leave(rank);
    const std::lock_guard lock(mutex_);
    if (!departed_) departed_ = rank;
    changed_.notify_all();
  }

 private:
  static std::string describe(const Call& call) {
    return fmt::format("{}({} {}, {})", call.kind, call.count, name_of(call.dtype), call.detail);
  }

  void barrier() {
    std::unique_lock lock(mutex_);
    const int64_t round = round_;
    if (!departed_ && ++arrived_ == size()) {
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round || departed_; });
    if (round_ == round) throw Error("rank {} has left the group", *departed_);
  }

  std::vector<Call> calls_;
  std::vector<const void*> inputs_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
  int64_t round_ = 0;
  std::optional<int> departed_;
  Mailboxes transfers_;  // for `send` and `receive`
  Mailboxes messages_;   // for `post`, `take` and `poll`
};

class ThreadCommunicator final : public HostGroup, public Watched {
 public:
  ThreadCommunicator(std::shared_ptr<Rendezvous> rendezvous, int rank, Activity* activity = nullptr)
      : Watched(activity), rendezvous_(std::move(rendezvous)), rank_(rank) {}
  ThreadCommunicator(const ThreadCommunicator&) = delete;
  ThreadCommunicator& operator=(const ThreadCommunicator&) = delete;
  ~ThreadCommunicator() override { rendezvous_->leave(rank_); }

  int rank() const override { return rank_; }
  int size() const override { return rendezvous_->size(); }

  void all_reduce(const void* input, void* output, int64_t count, DType dtype, Reduction reduction) override {
    // Reduce into a temporary, because `output` may be `input`, which other ranks are still reading.
    result_.resize(count * size_of(dtype));
    rendezvous_->exchange(
        rank_, {"all_reduce", count, dtype, static_cast<int>(reduction)}, input,
        [&](auto inputs) { reduce_on_host(inputs, result_.data(), count, dtype, reduction); });
    convert_elements(result_.data(), dtype, output, dtype, count);
  }

  void all_gather(const void* input, void* output, int64_t count, DType dtype) override {
    rendezvous_->exchange(rank_, {"all_gather", count, dtype}, input, [&](auto inputs) {
      for (int other = 0; other < size(); ++other) {
        std::byte* place = static_cast<std::byte*>(output) + other * count * size_of(dtype);
        if (place != inputs[other]) convert_elements(inputs[other], dtype, place, dtype, count);
      }
    });
  }

  void broadcast(void* buffer, int64_t count, DType dtype, int root) override {
    if (root < 0 || root >= size())
      throw Error("a group of {} has no rank {} to broadcast from", size(), root);
    rendezvous_->exchange(rank_, {"broadcast", count, dtype, root}, buffer, [&](auto inputs) {
      if (rank_ != root) convert_elements(inputs[root], dtype, buffer, dtype, count);
    });
  }

  void send(const void* buffer, int64_t count, DType dtype, int to) override {
    rendezvous_->transfers().put(rank_, other_rank(to),
                                 std::string(static_cast<const char*>(buffer), count * size_of(dtype)));
    rendezvous_->transfers().await_taken(rank_, to);
  }

  void receive(void* buffer, int64_t count, DType dtype, int from) override {
    const std::string bytes = rendezvous_->transfers().take(other_rank(from), rank_, true).value_or("");
    if (std::ssize(bytes) != count * size_of(dtype)) {
      throw Error("rank {} sends {} bytes, but rank {} receives {}", from, bytes.size(), rank_,
                  count * size_of(dtype));
    }
    std::ranges::copy(bytes, static_cast<char*>(buffer));
  }

  std::unique_ptr<HostGroup> split(int colour, int key) override {
    using Entry = std::array<int32_t, 3>;
    const Entry own{colour, key, rank_};
    std::vector<Entry> members(size());
    all_gather(own.data(), members.data(), std::ssize(own), DType::int32);
    std::erase_if(members, [&](const Entry& entry) { return entry[0] != colour; });
    std::ranges::sort(members);
    // Each rank makes a Rendezvous, and all members of a new group adopt that of its first member.
    const auto offer = std::make_shared<Rendezvous>(static_cast<int>(members.size()));
    std::shared_ptr<Rendezvous> taken;
    rendezvous_->exchange(rank_, {"split"}, &offer, [&](auto offers) {
      taken = *static_cast<const std::shared_ptr<Rendezvous>*>(offers[members[0][2]]);
    });
    return std::make_unique<ThreadCommunicator>(
        taken, static_cast<int>(std::ranges::find(members, own) - members.begin()));
  }

  void post(std::string message, int to) override {
    rendezvous_->messages().put(rank_, other_rank(to), std::move(message));
  }
  void flush() override {}
  std::string take(int from) override {
    return rendezvous_->messages().take(other_rank(from), rank_, true).value_or("");
  }
  std::optional<std::string> poll(int from) override {
    return rendezvous_->messages().take(other_rank(from), rank_, false);
  }

 private:
  int other_rank(int rank) const {
    if (rank < 0 || rank >= size() || rank == rank_)
      throw Error("rank {} of {} has no peer {}", rank_, size(), rank);
    return rank;
  }

  std::shared_ptr<Rendezvous> rendezvous_;
  int rank_;
  std::vector<std::byte> result_;
};

}  // namespace

std::vector<std::unique_ptr<HostGroup>> make_thread_group(int size) {
  const auto rendezvous = std::make_shared<Rendezvous>(size);
  std::vector<std::unique_ptr<HostGroup>> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    ranks.push_back(std::make_unique<ThreadCommunicator>(rendezvous, rank));
  return ranks;
}

std::unique_ptr<HostGroup> make_single_rank_world(Activity* activity) {
  return std::make_unique<ThreadCommunicator>(std::make_shared<Rendezvous>(1), 0, activity);
}

}  // namespace infer_dist::dist
