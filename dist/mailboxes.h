#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace infer_dist::dist {

// The point-to-point queues of a thread group, one for each ordered pair of ranks. Waiting for a rank that
// has left the group throws, and so does polling its empty queue.
class Mailboxes {
 public:
  void put(int from, int to, std::string message);
  // Waits until the receiver has emptied the queue.
  void await_taken(int from, int to);
  std::optional<std::string> take(int from, int to, bool wait);
  void leave(int rank);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::deque<std::string>> queues_;
  std::set<int> departed_;
};

}  // namespace infer_dist::dist
