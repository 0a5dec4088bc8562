#include "frontend/ordered_stream.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace infer_dist {

bool OrderedStream::expect(int64_t line) {
  held_.try_emplace(line);
  return true;
}

void OrderedStream::put(ResultLine result) {
  counts_ += result.counts;
  held_bytes_ += std::ssize(result.text);
  held_.at(result.line) = std::move(result.text);
  for (auto first = held_.begin(); first != held_.end() && !first->second.empty();
       first = held_.erase(first)) {
    ready_ += first->second;
    held_bytes_ -= std::ssize(first->second);
    if (ready_.size() >= 1 << 16) flush();
  }
}

void OrderedStream::flush() {
  write_stream(stream_, ready_);
  ready_.clear();
}

void write_stream(std::FILE* stream, std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    throw Error("cannot write the results: {}", std::generic_category().message(errno));
  }
}

}  // namespace infer_dist
