#include "frontend/line_reader.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "frontend/hash.h"
#include "frontend/json_text.h"
#include "frontend/request_limits.h"

namespace infer_dist {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr size_t input_block_bytes = 1 << 16;
// Of a line that is too long: enough to find its id in.
constexpr size_t kept_line_bytes = 4096;

struct ForeignForm {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr ForeignForm foreign_forms[] = {
    {"\x1f\x8b", "compressed with gzip", "pipe it through zcat into -i -"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", "pipe it through zstdcat into -i -"},
    {"PAR1", "a Parquet file", "write its rows as JSON lines"},
    {"\xff\xfe", "UTF-16", "convert it with iconv -f UTF-16 -t UTF-8"},
    {"\xfe\xff", "UTF-16", "convert it with iconv -f UTF-16 -t UTF-8"},
    {{"{\0", 2}, "UTF-16", "convert it with iconv -f UTF-16LE -t UTF-8"},
    {{"\0{", 2}, "UTF-16", "convert it with iconv -f UTF-16BE -t UTF-8"},
};

void refuse_foreign_form(std::string_view name, std::string_view first_line) {
  const auto refuse = [&](std::string_view form, std::string_view remedy) {
    throw InputError("{} is {}, but the input must be UTF-8 with one JSON object a line: {}", name, form,
                     remedy);
  };
  for (const ForeignForm& form : foreign_forms) {
    if (first_line.starts_with(form.magic)) refuse(form.name, form.remedy);
  }
  if (first_line.find("}\r{") != std::string_view::npos)
    refuse("split by carriage returns alone", R"(convert it with tr '\r' '\n')");
  // A line such as [1, 2] is only a bad request.
  if (first_line.starts_with('[')) {
    const std::string_view rest = trim_json_space(first_line.substr(1));
    if (rest.empty() || rest.starts_with('{')) refuse("one JSON array", "convert it with jq -c '.[]'");
  }
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path)
    : name_(path == "-" ? "standard input" : path.string()) {
  if (path != "-") descriptor_ = file_.emplace(path, File::Mode::read).descriptor();
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_reading();
  if (S_ISREG(status.st_mode)) origin_ = lseek(descriptor_, 0, SEEK_CUR);
}

const InputLine* LineReader::peek(std::chrono::milliseconds patience) {
  while (!line_ && !at_end()) {
    const size_t newline = buffer_.find('\n', searched_);
    if (newline != std::string::npos || exhausted_) {
      take_line(std::min(newline, buffer_.size()));
      continue;
    }
    buffer_.erase(0, std::exchange(begin_, 0));
    // The margin is for a byte order mark and a carriage return, which the limit does not count.
    overflowed_ = overflowed_ || std::ssize(buffer_) > max_line_bytes + 4;
    if (overflowed_) buffer_.resize(byte_order_mark.size() + kept_line_bytes);
    searched_ = buffer_.size();
    if (!fill(patience)) break;
  }
  return line_ ? &*line_ : nullptr;
}

void LineReader::take_line(size_t end) {
  std::string_view text = std::string_view(buffer_).substr(begin_, end - begin_);
  begin_ = searched_ = std::min(end + 1, buffer_.size());
  ++lines_;
  // Files that were joined with cat have a mark on more than their first line.
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (text.ends_with('\r')) text.remove_suffix(1);
  const bool too_long = std::exchange(overflowed_, false) || std::ssize(text) > max_line_bytes;
  text = trim_json_space(too_long ? text.substr(0, kept_line_bytes) : text);
  if (text.empty() && !too_long) return;
  if (digest_.requests == 0) refuse_foreign_form(name_, text);
  line_ = InputLine{lines_, text, too_long, digest_.requests};
}

void LineReader::pop() {
  ++digest_.requests;
  digest_.last_line = line_->number;
  digest_.hash = stable_hash(line_->text, digest_.hash + line_->number);
  line_.reset();
}

bool LineReader::fill(std::chrono::milliseconds patience) {
  pollfd request{.fd = descriptor_, .events = POLLIN};
  const int ready = poll(&request, 1, static_cast<int>(patience.count()));
  if (ready == 0) return false;
  if (ready < 0) {
    if (errno != EINTR) fail_reading();
    return true;
  }
  const size_t size = buffer_.size();
  buffer_.resize(size + input_block_bytes);
  const ssize_t count = read(descriptor_, buffer_.data() + size, input_block_bytes);
  if (count < 0 && errno != EINTR && errno != EAGAIN) fail_reading();
  buffer_.resize(size + std::max<ssize_t>(count, 0));
  exhausted_ = count == 0;
  return true;
}

void LineReader::rewind() {
  if (lseek(descriptor_, origin_, SEEK_SET) < 0) fail_reading();
  buffer_.clear();
  begin_ = searched_ = 0;
  overflowed_ = exhausted_ = false;
  lines_ = 0;
  line_.reset();
  digest_ = {};
}

void LineReader::spool(File file) {
  for (int64_t size = 0; !exhausted_; buffer_.clear()) {
    fill(wait_forever);
    file.write_at(size, buffer_.data(), std::ssize(buffer_));
    size += std::ssize(buffer_);
  }
  descriptor_ = file_.emplace(std::move(file)).descriptor();
  origin_ = 0;
  rewind();
}

bool LineReader::is_same_file(const std::filesystem::path& path) const {
  struct stat ours{};
  struct stat theirs{};
  return fstat(descriptor_, &ours) == 0 && stat(path.c_str(), &theirs) == 0 && ours.st_dev == theirs.st_dev &&
         ours.st_ino == theirs.st_ino;
}

void LineReader::fail_reading() const {
  throw InputError("cannot read {}: {}", name_, std::generic_category().message(errno));
}

}  // namespace infer_dist
