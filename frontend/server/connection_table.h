#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

namespace infer_dist {

// Keeps clients from holding a server's connections. It drops a connection at its deadline, however many
// bytes trickle in. When the table is full, a new connection displaces the oldest that is not yet trusted, so
// strangers cannot lock out the clients that may use the server. Any thread may use it.
class ConnectionTable {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point no_deadline = Clock::time_point::max();

  explicit ConnectionTable(int64_t capacity);

  // The caller owns `socket`, and removes it before closing it. Dropping only shuts it down.
  void add(int socket, Clock::time_point deadline);
  void remove(int socket);

  // These do nothing for a connection that has been dropped.
  void set_deadline(int socket, Clock::time_point deadline);
  void trust(int socket);

 private:
  struct Connection {
    Clock::time_point deadline;
    uint64_t arrival = 0;
  };
  using Connections = std::map<int, Connection>;  // by socket

  // These need the mutex. The last two return the next entry.
  void drop_overdue();
  Connections::iterator forget(Connections::iterator entry);
  Connections::iterator drop(Connections::iterator entry);

  int64_t capacity_;
  std::mutex mutex_;
  Connections connections_;
  std::map<uint64_t, int> untrusted_;  // sockets by arrival
  uint64_t arrivals_ = 0;
  std::jthread timer_;  // last, so that its thread ends first
};

}  // namespace infer_dist
