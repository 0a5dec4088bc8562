#include "frontend/job_files.h"

#include <unistd.h>

#include <system_error>

#include "core/error.h"
#include "frontend/hash.h"
#include "frontend/replace_file.h"

namespace infer_dist {
namespace {

constexpr std::chrono::seconds journal_sync_interval{3};

// Renaming onto a symbolic link would replace the link, and leave the file that the user meant alone.
std::filesystem::path follow_links(std::filesystem::path path) {
  // A loop of links is left for the first use of the path to report.
  for (int links = 0; links < 40; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

}  // namespace

JobFiles::JobFiles(const JobOptions& options, LineReader& input)
    : output_path_(follow_links(options.output)),
      journal_path_(output_path_.string() + ".partial"),
      sorted_path_(output_path_.string() + ".partial.sorted"),
      record_path_(output_path_.string() + ".meta.json"),
      record_{.identity = options.identity} {
  check_paths(options.output, input);
  if (path_exists(journal_path_)) journal_.emplace(journal_path_);
  record_at_open_ = stored_record();

  const std::optional<JobRecord> earlier = options.overwrite ? std::nullopt : earlier_job();
  if (earlier) take_over(*earlier, input);
  if (resumed_) record_.counts = counts();
  if (earlier) stored_ = record_;
  if (complete()) return;
  scratch_file();  // proves that the folder can be written
  if (resumed_) input.rewind();
}

void JobFiles::scan(LineReader& input) {
  if (resumed_ || !input.can_rewind()) return;
  measure(input);
  input.rewind();
}

void JobFiles::check_paths(const std::filesystem::path& given, const LineReader& input) const {
  for (const std::filesystem::path& path : {given, journal_path_, sorted_path_, record_path_}) {
    if (input.is_same_file(path))
      throw InputError("the input {} is also the output {}", input.name(), path.string());
    if (path_exists(path) && !std::filesystem::is_regular_file(path)) {
      throw InputError("the output {} is not a regular file; without -o, results go to standard output",
                       path.string());
    }
  }
}

std::optional<JobRecord> JobFiles::earlier_job() const {
  const bool has_output = path_exists(output_path_);
  const bool has_journal = journal_ && !journal_->empty();
  if (!path_exists(record_path_)) {
    if (has_output) refuse("exists, and has no job record");
    if (has_journal)
      refuse(fmt::format("has unfinished results in {}, but no job record", journal_path_.string()));
    return std::nullopt;
  }
  JobRecord record;
  try {
    record = parse_record(record_at_open_);
  } catch (const InputError& error) {
    refuse(fmt::format("has a job record, {}, that cannot be read: {}", record_path_.string(), error.what()));
  }
  // A record alone protects nothing: its results were moved away, or there never were any.
  if (!has_output && !has_journal) return std::nullopt;
  if (!has_output) record.state = JobRecord::State::unfinished;
  return record;
}

void JobFiles::take_over(const JobRecord& earlier, LineReader& input) {
  const std::string change = identity_change(earlier.identity, record_.identity);
  if (!change.empty()) refuse("belongs to a job with " + change);

  // A pipe has to be checked before anything is changed, and then read again.
  if (!earlier.complete() && !input.can_rewind()) input.spool(scratch_file());
  measure(input);
  constexpr std::string_view other_input = "belongs to a job with another input";
  if (!earlier.input_hash.empty() && earlier.input_hash != record_.input_hash) refuse(other_input);

  if (earlier.complete()) {
    record_ = earlier;
    // A kill just before the job's last act leaves its journal behind.
    if (journal_) remove_if_present(journal_path_);
    journal_.reset();
    return;
  }
  if (journal_ && !journal_->recover(input)) refuse(other_input);
  // The job's own output appears only once the journal is whole.
  if (path_exists(output_path_) && (!journal_ || counts().requests < total_requests_)) {
    refuse("exists, but its job record says that it was never written");
  }
  record_.stamp = earlier.stamp;
  resumed_ = true;
}

void JobFiles::measure(LineReader& input) {
  while (input.peek(LineReader::wait_forever) != nullptr) input.pop();
  record_.input_hash = hash_text(input.digest().hash);
  total_requests_ = input.digest().requests;
}

ResultStamp JobFiles::start(const ResultStamp& stamp) {
  // Without a journal there was nothing to lock while the model loaded.
  if (!journal_) {
    if (stored_record() != record_at_open_) {
      throw InputError("another job has started on {} in the meantime", output_path_.string());
    }
    journal_.emplace(journal_path_);
  }
  if (!resumed_) {
    remove_if_present(output_path_);
    record_.stamp = stamp;
  }
  journal_->drop_tail();
  journal_->sync();
  record_.counts = journal_->counts();
  store(record_);
  return record_.stamp;
}

void JobFiles::maintain() {
  if (sync_.valid()) {
    if (sync_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    sync_.get();
  }
  if (counts().requests == record_.counts.requests || Clock::now() - last_sync_ < journal_sync_interval)
    return;
  last_sync_ = Clock::now();
  record_.counts = counts();
  // A sync can take seconds on a shared file system, during which no result would be written.
  sync_ = std::async(std::launch::async, [this, record = record_] {
    journal_->sync();
    store(record);
  });
}

void JobFiles::finish(const InputDigest& input) {
  if (sync_.valid()) sync_.get();
  if (counts().requests != input.requests) throw Error("the input was changed while the job ran");
  journal_->sync();
  replace_file(output_path_, sorted_path_, [&](const File& file) { journal_->copy_in_input_order(file); });
  record_.state = JobRecord::State::complete;
  record_.input_hash = hash_text(input.hash);
  record_.counts = counts();
  store(record_);
  remove_if_present(journal_path_);
  journal_.reset();
}

void JobFiles::stop() {
  if (sync_.valid()) sync_.get();
  journal_->sync();
  record_.state = JobRecord::State::stopped;
  record_.counts = counts();
  store(record_);
}

void JobFiles::abandon(const std::function<void()>& end_process) {
  // Held to the end, so that no other thread's record follows this one.
  const std::lock_guard lock(store_mutex_);
  if (stored_ && stored_->complete()) return;
  if (stored_) {
    stored_->state = JobRecord::State::stopped;
    store(*stored_);
  }
  end_process();
}

void JobFiles::store(const JobRecord& record) {
  const std::string text = record_text(record);
  const std::lock_guard lock(store_mutex_);
  replace_file(record_path_, record_path_.string() + ".tmp",
               [&](const File& file) { file.write_at(0, text.data(), std::ssize(text)); });
  stored_ = record;
}

File JobFiles::scratch_file() const {
  try {
    File file(fmt::format("{}.{}.tmp", journal_path_.string(), getpid()), File::Mode::create);
    remove_if_present(file.path());
    return file;
  } catch (const Error& error) {
    throw InputError("cannot write the output {}: {}", output_path_.string(), error.what());
  }
}

std::string JobFiles::stored_record() const {
  return path_exists(record_path_) ? read_file(record_path_) : "";
}

void JobFiles::refuse(std::string_view reason) const {
  throw InputError("{} {}; choose another output, or give --overwrite to start afresh", output_path_.string(),
                   reason);
}

}  // namespace infer_dist
