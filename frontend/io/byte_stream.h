#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/io/bounded_queue.h"
#include "frontend/io/compression.h"

namespace infer_dist {

// The bytes of an open file or pipe, through a Decompressor. libarchive can only wait for its input, so a
// pipe is read on a thread, which lets the caller give up on a silent one.
class ByteStream {
 public:
  static constexpr std::chrono::milliseconds no_wait{0};
  static constexpr std::chrono::milliseconds wait_forever{-1};

  // Reads nothing before the first call. `name` is for messages.
  ByteStream(int descriptor, bool is_pipe, std::string name);
  ~ByteStream() { blocks_.close(); }

  // Valid until the next call. Empty at the end, and nothing if a pipe has been silent for `patience`.
  std::optional<std::string_view> read(std::chrono::milliseconds timeout);
  // Instead of `read`: waits for the next bytes as they are stored.
  std::string_view read_stored();

  // When a pipe's writer was found to have closed it. Until then, and for a file, the clock's epoch.
  std::chrono::steady_clock::time_point pipe_end() const { return pipe_end_; }

 private:
  void pump();

  int descriptor_;
  bool is_pipe_;
  std::string name_;
  std::string stored_block_;
  Decompressor decompressor_;
  std::atomic<std::chrono::steady_clock::time_point> pipe_end_;

  BoundedQueue<std::string> blocks_;
  std::string block_;              // the last one taken
  std::shared_future<void> pump_;  // last, so that its thread ends first
};

}  // namespace infer_dist
