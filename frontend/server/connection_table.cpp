#include "frontend/server/connection_table.h"

#include <sys/socket.h>

#include <condition_variable>

namespace infer_dist::frontend {

ConnectionTable::ConnectionTable(int64_t capacity)
    : capacity_(capacity), timer_([this](const std::stop_token& stop) {
        constexpr std::chrono::milliseconds tick{250};
        std::condition_variable_any sleeper;
        std::unique_lock lock(mutex_);
        while (!sleeper.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) drop_overdue();
      }) {}

void ConnectionTable::add(int socket, Clock::time_point deadline) {
  const std::scoped_lock lock(mutex_);
  connections_[socket] = {deadline, ++arrivals_};
  untrusted_[arrivals_] = socket;
  if (std::ssize(connections_) > capacity_) drop(connections_.find(untrusted_.begin()->second));
}

void ConnectionTable::remove(int socket) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = connections_.find(socket); entry != connections_.end()) forget(entry);
}

void ConnectionTable::set_deadline(int socket, Clock::time_point deadline) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = connections_.find(socket); entry != connections_.end())
    entry->second.deadline = deadline;
}

void ConnectionTable::trust(int socket) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = connections_.find(socket); entry != connections_.end())
    untrusted_.erase(entry->second.arrival);
}

void ConnectionTable::drop_overdue() {
  const Clock::time_point now = Clock::now();
  for (auto entry = connections_.begin(); entry != connections_.end();)
    entry = entry->second.deadline < now ? drop(entry) : std::next(entry);
}

ConnectionTable::Connections::iterator ConnectionTable::forget(Connections::iterator entry) {
  untrusted_.erase(entry->second.arrival);
  return connections_.erase(entry);
}

ConnectionTable::Connections::iterator ConnectionTable::drop(Connections::iterator entry) {
  // This wakes the connection's thread, which closes the socket. It fails only if the client has already
  // gone.
  shutdown(entry->first, SHUT_RDWR);
  return forget(entry);
}

}  // namespace infer_dist::frontend
