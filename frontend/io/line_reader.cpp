#include "frontend/io/line_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/base/error.h"
#include "frontend/io/byte_stream.h"
#include "frontend/io/unsupported_formats.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_limits.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

static_assert(LineReader::wait_forever == ByteStream::wait_forever);

// How much of an overlong line is kept: enough to find the request's id for the error result.
constexpr size_t kept_line_bytes = 4096;

// Changes with any write to the file, and when another file replaces it.
auto file_version(const struct stat& status) {
  return std::tuple(status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                    status.st_ctim.tv_nsec);
}

}  // namespace

void InputDigest::add(const InputLine& line) {
  ++requests;
  last_line = line.number;
  hash = stable_hash(line.text, hash + line.number);
}

LineReader::LineReader(std::filesystem::path path, std::string name, std::function<TextSource()> open_text)
    : path_(std::move(path)), name_(std::move(name)), open_text_(std::move(open_text)) {
  if (name_.empty()) name_ = path_ == "-" ? "standard input" : path_.string();
  if (path_ != "-") descriptor_ = file_.emplace(path_, File::Mode::read).descriptor();
  if (fstat(descriptor_, &opened_) != 0) fail_reading();
  if (S_ISDIR(opened_.st_mode))
    throw InputError("cannot read {}: {}", name_, std::generic_category().message(EISDIR));
  if (S_ISREG(opened_.st_mode)) origin_ = lseek(descriptor_, 0, SEEK_CUR);
  bytes_ = std::make_unique<ByteStream>(descriptor_, !can_rewind(), name_);
}

LineReader::~LineReader() = default;

const InputLine* LineReader::peek(std::chrono::milliseconds timeout) {
  while (!line_ && !at_end()) {
    const size_t newline = buffer_.find('\n', searched_);
    if (newline != std::string::npos || exhausted_) {
      take_line(std::min(newline, buffer_.size()));
      continue;
    }
    buffer_.erase(0, std::exchange(begin_, 0));
    // The margin is for a byte order mark and a carriage return, which the limit does not count.
    overflowed_ = overflowed_ || std::ssize(buffer_) > max_line_bytes + 4;
    if (overflowed_) buffer_.resize(text::byte_order_mark.size() + kept_line_bytes);
    searched_ = buffer_.size();
    if (!fill(timeout)) break;
  }
  if (at_end() && digest_.requests < std::ssize(known_hashes_)) fail_as_changed();
  return line_ ? &*line_ : nullptr;
}

void LineReader::take_line(size_t end) {
  std::string_view text = std::string_view(buffer_).substr(begin_, end - begin_);
  begin_ = searched_ = std::min(end + 1, buffer_.size());
  ++lines_;
  // Files that were joined with cat can have a byte order mark on any line.
  if (text.starts_with(text::byte_order_mark)) text.remove_prefix(text::byte_order_mark.size());
  if (text.ends_with('\r')) text.remove_suffix(1);
  const bool too_long = std::exchange(overflowed_, false) || std::ssize(text) > max_line_bytes;
  text = trim_json_space(too_long ? text.substr(0, kept_line_bytes) : text);
  if (text.empty() && !too_long) return;

  const InputLine line{lines_, text, too_long, digest_.requests, end == buffer_.size()};
  digest_with_line_ = digest_;
  digest_with_line_.add(line);
  if (line.position < std::ssize(known_hashes_)) {
    if (known_hashes_[line.position] != digest_with_line_.hash) fail_as_changed();
  } else {
    if (line.position == 0) refuse_unsupported_format(name_, text);
    if (can_rewind()) known_hashes_.push_back(digest_with_line_.hash);
  }
  line_ = line;
}

void LineReader::pop() {
  digest_ = digest_with_line_;
  line_.reset();
}

bool LineReader::fill(std::chrono::milliseconds timeout) {
  if (open_text_) {
    if (!text_) text_ = open_text_();
    const std::string text = text_();
    buffer_ += text;
    exhausted_ = text.empty();
    if (exhausted_) text_ = nullptr;
    return true;
  }
  const std::optional<std::string_view> bytes = bytes_->read(timeout);
  if (!bytes) return false;
  try {
    decoder_.decode(*bytes, bytes->empty(), buffer_);
  } catch (const InputError& error) {
    throw InputError("{} {}", name_, error.what());
  }
  exhausted_ = bytes->empty();
  return true;
}

void LineReader::rewind() {
  if (lseek(descriptor_, origin_, SEEK_SET) < 0) fail_reading();
  bytes_ = std::make_unique<ByteStream>(descriptor_, false, name_);
  text_ = nullptr;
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
  for (std::string_view bytes; !(bytes = bytes_->read_stored()).empty(); size += std::ssize(bytes))
    file.write_at(size, bytes.data(), std::ssize(bytes));
  spooled_at_ = bytes_->pipe_end();
  descriptor_ = file_.emplace(std::move(file)).descriptor();
  origin_ = 0;
  rewind();
}

void LineReader::require_unchanged() {
  if (!S_ISREG(opened_.st_mode)) return;
  struct stat now{};
  // If the file has been moved or removed meanwhile, the job has still answered all of it.
  if ((file_ ? stat(path_.c_str(), &now) : fstat(descriptor_, &now)) != 0 || !S_ISREG(now.st_mode)) return;
  if (file_version(now) == file_version(opened_)) return;
  if (!file_ && lseek(descriptor_, origin_, SEEK_SET) < 0) fail_reading();
  LineReader again(path_, name_, open_text_);
  while ((at_end() || again.digest().requests < digest_.requests) && again.peek(wait_forever) != nullptr)
    again.pop();
  if (again.digest() != digest_) fail_as_changed();
}

void LineReader::fail_as_changed() const {
  throw InputError(
      "{} was changed while the job ran; a job with -o goes on with the input as it was, or with lines added "
      "at its end",
      name_);
}

bool LineReader::is_same_file(const std::filesystem::path& path) const {
  struct stat theirs{};
  return stat(path.c_str(), &theirs) == 0 && opened_.st_dev == theirs.st_dev &&
         opened_.st_ino == theirs.st_ino;
}

std::chrono::steady_clock::time_point LineReader::pipe_end() const {
  return std::max(spooled_at_, bytes_->pipe_end());
}

void LineReader::fail_reading() const {
  throw InputError("cannot read {}: {}", name_, std::generic_category().message(errno));
}

}  // namespace infer_dist::frontend
