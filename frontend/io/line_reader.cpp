#include "frontend/io/line_reader.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/base/error.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_limits.h"
#include "text/utf8.h"

namespace infer_dist {
namespace {

// Small, since gzip can make a thousand times as much of it.
constexpr size_t input_block_bytes = 1 << 14;
// Of a line that is too long: enough to find its id in.
constexpr size_t kept_line_bytes = 4096;

struct ForeignForm {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr ForeignForm foreign_forms[] = {
    {"\x1f\x8b", "compressed twice", "pipe it through zcat into -i -"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", "pipe it through zstdcat into -i -"},
    {"\xfd\x37zXZ", "compressed with xz", "pipe it through xzcat into -i -"},
    {"BZh", "compressed with bzip2", "pipe it through bzcat into -i -"},
    {"PK\x03\x04", "a zip archive or a spreadsheet", "take out the requests as JSON lines"},
    {"PAR1", "a Parquet file", "write its rows as JSON lines"},
};

void refuse_foreign_form(std::string_view name, std::string_view first_line) {
  const auto refuse = [&](std::string_view form, std::string_view remedy) {
    throw InputError("{} is {}, but the input must be JSON lines or a JSON array: {}", name, form, remedy);
  };
  for (const ForeignForm& form : foreign_forms) {
    if (first_line.starts_with(form.magic)) refuse(form.name, form.remedy);
  }
  if (first_line.find("}\r{") != std::string_view::npos)
    refuse("split by carriage returns alone", R"(convert it with tr '\r' '\n')");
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
  const std::optional<std::string_view> bytes = read_block(patience);
  if (!bytes) return false;
  try {
    decoder_.decode(*bytes, bytes->empty(), buffer_);
  } catch (const InputError& error) {
    throw InputError("{} {}", name_, error.what());
  }
  exhausted_ = bytes->empty();
  return true;
}

std::optional<std::string_view> LineReader::read_block(std::chrono::milliseconds patience) {
  block_.resize(input_block_bytes);
  while (true) {
    pollfd request{.fd = descriptor_, .events = POLLIN};
    const int ready = poll(&request, 1, static_cast<int>(patience.count()));
    if (ready == 0) return std::nullopt;
    const ssize_t count = ready < 0 ? -1 : read(descriptor_, block_.data(), block_.size());
    if (count >= 0) return std::string_view(block_.data(), count);
    if (errno != EINTR && errno != EAGAIN) fail_reading();
  }
}

void LineReader::rewind() {
  if (lseek(descriptor_, origin_, SEEK_SET) < 0) fail_reading();
  decoder_ = {};
  buffer_.clear();
  begin_ = searched_ = 0;
  overflowed_ = exhausted_ = false;
  lines_ = 0;
  line_.reset();
  digest_ = {};
}

void LineReader::spool(File file) {
  int64_t size = 0;
  for (std::string_view bytes; !(bytes = read_block(wait_forever).value()).empty(); size += std::ssize(bytes))
    file.write_at(size, bytes.data(), std::ssize(bytes));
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
