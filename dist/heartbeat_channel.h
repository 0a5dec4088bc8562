#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/program/communicator.h"

namespace infer_dist::dist {

// Owns a file descriptor. A negative number stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// A non-blocking TCP connection between two ranks' watchdogs, for messages of a fixed size. It is independent
// of MPI and NCCL, so it still works when they hang.
class HeartbeatChannel {
 public:
  explicit HeartbeatChannel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  // True once `receive` has found that the other end is gone, and that no complete message is left.
  bool closed() const { return closed_; }

  template <typename Message>
  void send(const Message& message) {
    send_bytes(&message, sizeof message);
  }
  // Returns false if no complete message has arrived.
  template <typename Message>
  bool receive(Message& message) {
    return receive_bytes(&message, sizeof message);
  }

 private:
  void send_bytes(const void* bytes, size_t count);
  bool receive_bytes(void* bytes, size_t count);

  Descriptor socket_;
  std::string unsent_;
  std::string received_;
  bool closed_ = false;
};

// Connects every rank to rank 0. Rank 0 gets its channel to rank i + 1 at index i, and each other rank gets
// one channel. All ranks must call this, and all throw a SharedFailure if one cannot connect.
std::vector<HeartbeatChannel> connect_heartbeat_channels(Communicator& world);

}  // namespace infer_dist::dist
