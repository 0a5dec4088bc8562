#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

namespace infer_dist::frontend {

// A pipe that a job can open by name. It holds a few kilobytes without a reader.
class Pipe {
 public:
  Pipe() { EXPECT_EQ(pipe(ends_.data()), 0); }
  // A pipe that holds `contents` and is then closed for writing.
  explicit Pipe(std::string_view contents) : Pipe() {
    send(contents);
    end();
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close(ends_[0]);
    end();
  }

  int reading_end() const { return ends_[0]; }
  std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }
  void send(std::string_view text) { EXPECT_EQ(write(ends_[1], text.data(), text.size()), std::ssize(text)); }
  // A stream on the pipe's writing end. The caller must close it.
  std::FILE* writing_stream() const { return fdopen(dup(ends_[1]), "w"); }
  // Blocks until a whole line has arrived.
  std::string receive_line() {
    std::array<char, 4096> block{};
    while (received_.find('\n') == std::string::npos) {
      const ssize_t count = read(ends_[0], block.data(), block.size());
      if (count <= 0) return {};
      received_.append(block.data(), count);
    }
    std::string line = received_.substr(0, received_.find('\n') + 1);
    received_.erase(0, line.size());
    return line;
  }
  void end() {
    if (ends_[1] >= 0) close(std::exchange(ends_[1], -1));
  }

 private:
  std::array<int, 2> ends_{};
  std::string received_;
};

}  // namespace infer_dist::frontend
