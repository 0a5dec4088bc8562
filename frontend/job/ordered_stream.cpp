#include "frontend/job/ordered_stream.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/base/error.h"

namespace infer_dist::frontend {

OrderedStream::OrderedStream(std::FILE* stream, const Table* table, int64_t max_held_bytes)
    : stream_(stream), max_held_bytes_(max_held_bytes) {
  if (table != nullptr)
    table_.emplace(*table, [stream](std::string_view text) { write_stream(stream, text); });
}

void OrderedStream::put(ResultLine result) {
  counts_ += result.counts;
  held_.emplace(result.position, std::move(result.text));
  for (; const auto next = held_.extract(next_position_); ++next_position_) {
    if (table_) {
      table_->add(next.mapped());
    } else {
      write_stream(stream_, next.mapped());
    }
  }
}

void write_stream(std::FILE* stream, std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    throw Error("cannot write the results: {}", std::generic_category().message(errno));
  }
}

}  // namespace infer_dist::frontend
