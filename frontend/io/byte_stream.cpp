#include "frontend/io/byte_stream.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::frontend {
namespace {

// Kept small, because a block of gzip can expand a thousandfold.
constexpr size_t stored_block_bytes = 1 << 14;
constexpr int64_t max_blocks_ahead = 1024;
constexpr int64_t max_block_bytes_ahead = 1 << 20;
// How often the thread that reads a silent pipe checks whether the stream is being destroyed.
constexpr int pipe_poll_milliseconds = 50;

}  // namespace

ByteStream::ByteStream(int descriptor, bool is_pipe, std::string name)
    : descriptor_(descriptor),
      is_pipe_(is_pipe),
      name_(std::move(name)),
      decompressor_([this] { return read_stored(); }, name_),
      blocks_(max_blocks_ahead, max_block_bytes_ahead) {}

std::optional<std::string_view> ByteStream::read(std::chrono::milliseconds timeout) {
  if (!is_pipe_) return decompressor_.read();
  if (!pump_.valid())
    pump_ = std::async(std::launch::async, [this] { blocks_.close_after([this] { pump(); }); });
  if (auto block = blocks_.pop(timeout == wait_forever ? std::nullopt : std::optional(timeout)))
    return block_ = std::move(*block);
  if (!blocks_.drained()) return std::nullopt;
  pump_.get();
  return std::string_view();
}

void ByteStream::pump() {
  for (std::string_view bytes; !(bytes = decompressor_.read()).empty();) {
    if (!blocks_.push(std::string(bytes), std::ssize(bytes))) return;
  }
}

std::string_view ByteStream::read_stored() {
  stored_block_.resize(stored_block_bytes);
  while (!blocks_.closed()) {
    pollfd request{.fd = descriptor_, .events = POLLIN};
    const int ready = poll(&request, 1, pipe_poll_milliseconds);
    if (ready == 0) continue;
    const ssize_t count = ready < 0 ? -1 : ::read(descriptor_, stored_block_.data(), stored_block_.size());
    if (count == 0 && is_pipe_) pipe_end_ = std::chrono::steady_clock::now();
    if (count >= 0) return {stored_block_.data(), static_cast<size_t>(count)};
    if (errno != EINTR && errno != EAGAIN)
      throw InputError("cannot read {}: {}", name_, std::generic_category().message(errno));
  }
  return {};
}

}  // namespace infer_dist::frontend
