#include "dist/mailboxes.h"

#include "core/base/error.h"

namespace infer_dist::dist {

void Mailboxes::put(int from, int to, std::string message) {
  const std::lock_guard lock(mutex_);
  queues_[{from, to}].push_back(std::move(message));
  changed_.notify_all();
}

void Mailboxes::await_taken(int from, int to) {
  std::unique_lock lock(mutex_);
  const std::deque<std::string>& queue = queues_[{from, to}];
  changed_.wait(lock, [&] { return queue.empty() || departed_.contains(to); });
  if (!queue.empty()) throw Error("rank {} has left the group", to);
}

std::optional<std::string> Mailboxes::take(int from, int to, bool wait) {
  std::unique_lock lock(mutex_);
  std::deque<std::string>& queue = queues_[{from, to}];
  changed_.wait(lock, [&] { return !wait || !queue.empty() || departed_.contains(from); });
  if (queue.empty()) {
    if (departed_.contains(from)) throw Error("rank {} has left the group", from);
    return std::nullopt;
  }
  std::string message = std::move(queue.front());
  queue.pop_front();
  changed_.notify_all();
  return message;
}

void Mailboxes::leave(int rank) {
  const std::lock_guard lock(mutex_);
  departed_.insert(rank);
  changed_.notify_all();
}

}  // namespace infer_dist::dist
