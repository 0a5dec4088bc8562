#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace infer_dist {

// A queue of messages for each pair of a thread group's ranks. To wait for a rank that has left, or to look
// for more from it, is an error.
class Mailboxes {
 public:
  void put(int from, int to, std::string message);
  void await_taken(int from, int to);
  std::optional<std::string> take(int from, int to, bool wait);
  void leave(int rank);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::deque<std::string>> queues_;
  std::set<int> departed_;
};

}  // namespace infer_dist
