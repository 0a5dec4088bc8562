#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

namespace infer_dist::frontend {

// Protects the server from slow and idle clients. It drops a connection at its deadline, even if bytes still
// trickle in. When the table is full, a new connection evicts the oldest one that has not authenticated, so
// strangers cannot lock out legitimate clients. Thread-safe.
class ConnectionTable {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point no_deadline = Clock::time_point::max();

  explicit ConnectionTable(int64_t capacity);

  // The caller owns `socket`, and must remove it before closing it. Dropping a connection only calls
  // shutdown().
  void add(int socket, Clock::time_point deadline);
  void remove(int socket);

  // `set_deadline` and `trust` do nothing if the connection has been dropped. `trust` marks it as
  // authenticated, which exempts it from eviction.
  void set_deadline(int socket, Clock::time_point deadline);
  void trust(int socket);

 private:
  struct Connection {
    Clock::time_point deadline;
    uint64_t arrival = 0;
  };
  using Connections = std::map<int, Connection>;  // by socket

  // The caller must hold `mutex_` for these. `forget` and `drop` return the next entry.
  void drop_overdue();
  Connections::iterator forget(Connections::iterator entry);
  Connections::iterator drop(Connections::iterator entry);

  int64_t capacity_;
  std::mutex mutex_;
  Connections connections_;
  std::map<uint64_t, int> untrusted_;  // sockets in order of arrival
  uint64_t arrivals_ = 0;
  std::jthread timer_;  // declared last, so that it is joined first
};

}  // namespace infer_dist::frontend
