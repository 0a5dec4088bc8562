#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace infer_dist::frontend {

// A FIFO queue between threads, bounded by both item count and bytes. Once full, it accepts nothing until it
// is half empty, so that a blocked producer is not woken for every item.
template <typename Item>
class BoundedQueue {
 public:
  // The limits are checked after each push, so one item may be larger than `max_bytes`.
  BoundedQueue(int64_t max_items, int64_t max_bytes) : max_items_(max_items), max_bytes_(max_bytes) {}

  // Blocks while the queue is full. Returns false, and drops the item, if the queue is closed.
  bool push(Item item, int64_t bytes) {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return !full_ || closed_; });
    if (closed_) return false;
    entries_.emplace_back(std::move(item), bytes);
    bytes_ += bytes;
    full_ = std::ssize(entries_) >= max_items_ || bytes_ >= max_bytes_;
    lock.unlock();
    has_item_.notify_one();
    return true;
  }

  // Blocks until there is an item. Returns nullopt if the queue is drained, or after `timeout` if one is
  // given.
  std::optional<Item> pop(std::optional<std::chrono::milliseconds> timeout) {
    std::unique_lock lock(mutex_);
    const auto ready = [&] { return !entries_.empty() || closed_; };
    if (!timeout) {
      has_item_.wait(lock, ready);
    } else if (timeout->count() > 0) {
      has_item_.wait_for(lock, *timeout, ready);
    }
    if (entries_.empty()) return std::nullopt;
    std::optional<Item> item(std::in_place, std::move(entries_.front().first));
    bytes_ -= entries_.front().second;
    entries_.pop_front();
    if (full_ && std::ssize(entries_) <= max_items_ / 2 && bytes_ <= max_bytes_ / 2) {
      full_ = false;
      has_room_.notify_all();
    }
    return item;
  }

  // Either the producer or the consumer may close the queue. Items that are queued can still be popped.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    has_room_.notify_all();
    has_item_.notify_all();
  }

  // Runs `work` and then closes the queue, also if `work` throws, so that the other side never waits for a
  // thread that has ended.
  template <typename Work>
  void close_after(const Work& work) {
    try {
      work();
    } catch (...) {
      close();
      throw;
    }
    close();
  }

  bool closed() const {
    const std::lock_guard lock(mutex_);
    return closed_;
  }

  // True once the queue is both closed and empty.
  bool drained() const {
    const std::lock_guard lock(mutex_);
    return closed_ && entries_.empty();
  }

 private:
  int64_t max_items_;
  int64_t max_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_item_;
  std::deque<std::pair<Item, int64_t>> entries_;  // each item with its size in bytes
  int64_t bytes_ = 0;
  bool full_ = false;
  bool closed_ = false;
};

}  // namespace infer_dist::frontend
