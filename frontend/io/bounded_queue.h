#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace infer_dist {

// Hands items from thread to thread, in order. Once it is full it takes no more until it is half empty, so
// that a waiting producer is not woken for every item.
template <typename Item>
class BoundedQueue {
 public:
  // The item that fills it may be of any size.
  BoundedQueue(int64_t max_items, int64_t max_bytes) : max_items_(max_items), max_bytes_(max_bytes) {}

  // Waits for room. False, and the item is dropped, once the queue is closed.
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

  // Nothing when the queue is drained, or when no item came within `patience`, if that is given.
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

  // From either side. The items that it holds can still be taken.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    has_room_.notify_all();
    has_item_.notify_all();
  }

  // Closes it also when `work` throws, so that the other side never waits for a thread that has ended.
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

  // Closed and empty.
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
  std::deque<std::pair<Item, int64_t>> entries_;  // with their bytes
  int64_t bytes_ = 0;
  bool full_ = false;
  bool closed_ = false;
};

}  // namespace infer_dist
