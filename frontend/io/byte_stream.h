#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/io/bounded_queue.h"
#include "frontend/io/compression.h"

namespace infer_dist::frontend {

// Reads an open file or pipe through a Decompressor. libarchive only does blocking reads, so a pipe is read
// on a background thread, which lets `read` time out when the pipe is open but has no data (is "silent").
class ByteStream {
 public:
  static constexpr std::chrono::milliseconds wait_forever{-1};

  // Reads nothing until the first `read`. `name` appears in error messages.
  ByteStream(int descriptor, bool is_pipe, std::string name);
  ~ByteStream() { blocks_.close(); }

  // Returns the next decompressed bytes, which stay valid until the next call. Returns an empty view at the
  // end, and nullopt if a pipe has been silent for `timeout`.
  std::optional<std::string_view> read(std::chrono::milliseconds timeout);
  // Blocks for the next raw bytes, without decompressing them. Do not mix it with `read`.
  std::string_view read_stored();

  // The time at which a pipe reached EOF. It is the clock's epoch before that, and for a regular file.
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
  std::string block_;              // the block that `read` returned last
  std::shared_future<void> pump_;  // declared last, so that its thread is joined first
};

}  // namespace infer_dist::frontend
