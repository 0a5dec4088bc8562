#include "frontend/job/journal.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/io/replace_file.h"
#include "frontend/job/id_set.h"
#include "frontend/protocol/hash.h"

namespace infer_dist {

bool Journal::recover(LineReader& input, Errors errors) {
  recovered_.assign(input.digest().last_line + 1, false);
  // Sums compare the two sets of (id, line) pairs in any order, without storing them.
  uint64_t result_sum = 0;
  const int64_t size = file_.size();
  std::string text;
  for (int64_t offset = 0; read_line(offset, size, text); offset += std::ssize(text), text.clear()) {
    const std::optional<ResultSummary> result = summarize_result(text);
    if (!result) continue;
    if (errors == Errors::drop && result->counts.failed() > 0) {
      ++dropped_errors_;
      continue;
    }
    if (result->line < 1 || result->line >= std::ssize(recovered_)) return false;
    if (recovered_[result->line]) continue;
    recovered_[result->line] = true;
    entries_.push_back({result->line, offset});
    counts_ += result->counts;
    result_sum += stable_hash(result->id, result->line);
    end_ = offset + std::ssize(text);
  }

  uint64_t request_sum = 0;
  IdSet ids;
  std::optional<RequestLabel> doubled;
  for (input.rewind(); const InputLine* line = input.peek(LineReader::wait_forever); input.pop()) {
    const bool answered = recovered(line->number);
    if (!answered && errors == Errors::keep) continue;
    const RequestLine request(*line);
    const RequestLabel& label = request.label();
    if (answered) request_sum += stable_hash(result_id(label), label.line);
    if (errors == Errors::drop && request.claims_id() && !ids.insert(label.custom_id) && answered)
      doubled = label;
  }
  if (doubled && result_sum == request_sum) {
    throw InputError("line {} of {} has its result, but an earlier line now has its id {} too", doubled->line,
                     input.name(), quote(doubled->custom_id));
  }
  return result_sum == request_sum;
}

void Journal::append(const ResultLine& result) {
  file_.write_at(end_, result.text.data(), std::ssize(result.text));
  entries_.push_back({result.line, end_});
  end_ += std::ssize(result.text);
  counts_ += result.counts;
}

void Journal::copy_to(const std::filesystem::path& path, const std::filesystem::path& temporary) {
  replace_file(path, temporary, [&](const File& file) { copy_in_input_order(file); });
  file_ = File(path, File::Mode::update);
}

void Journal::copy_in_input_order(const File& destination) {
  std::ranges::sort(entries_, {}, &Entry::line);
  std::string block;
  int64_t written = 0;
  for (Entry& entry : entries_) {
    if (!read_line(std::exchange(entry.offset, written + std::ssize(block)), end_, block)) {
      throw Error("{} was changed while the job ran", file_.path().string());
    }
    if (block.size() < 1 << 20 && &entry != &entries_.back()) continue;
    destination.write_at(written, block.data(), std::ssize(block));
    written += std::ssize(block);
    block.clear();
  }
  end_ = written;
}

bool Journal::read_line(int64_t offset, int64_t file_size, std::string& text) const {
  for (int64_t wanted = 2048; offset < file_size; wanted = std::min<int64_t>(wanted * 2, 1 << 20)) {
    const size_t size = text.size();
    const int64_t count = std::min(wanted, file_size - offset);
    text.resize(size + count);
    file_.read_at(offset, text.data() + size, count);
    if (const size_t newline = text.find('\n', size); newline != std::string::npos) {
      text.resize(newline + 1);
      return true;
    }
    offset += count;
  }
  return false;
}

}  // namespace infer_dist
