#include "frontend/job/job_files.h"

#include <system_error>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/io/replace_file.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/log_line.h"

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
      samples_path_(output_path_.string() + ".samples"),
      lease_path_(output_path_.string() + ".lock"),
      requeued_(options.owner.restarts > 0),
      crashes_(output_path_.string() + ".crashes"),
      record_{.retrying = options.retry_failed, .identity = options.identity} {
  check_paths(options.output, input);
  const bool overwrite = options.overwrite && !requeued_;
  if (options.overwrite && requeued_)
    log_line(options.log, "ignoring --overwrite, since SLURM has requeued this job");
  // A complete job may lie in a folder that cannot be written.
  const bool at_rest = path_exists(output_path_) && !path_exists(journal_path_) && !path_exists(lease_path_);
  if (!at_rest || overwrite || options.retry_failed)
    samples_.emplace(samples_path_, lease_.emplace(lease_path_, options), options.save_interval);
  if (path_exists(journal_path_)) journal_.emplace(journal_path_);

  const std::optional<JobRecord> earlier = overwrite ? std::nullopt : earlier_job();
  if (earlier) take_over(*earlier, input, options.retry_failed);
  const bool holds_work = path_exists(output_path_) || has_unfinished_work();
  if (earlier ? !drops_errors_ : !holds_work) stored_ = record_;
  if (complete()) return;
  if (!lease_) throw InputError("another job has just started on {}", output_path_.string());
  if (keeps_crashes_) crashes_.load();
  if (!resumed_) return;
  if (earlier && earlier->identity.reproducible_on != record_.identity.reproducible_on)
    log_line(options.log, "warning: this run lacks --reproducible, so the job is no longer reproducible");
  samples_->load();
  input.rewind();
}

void JobFiles::scan(LineReader& input) {
  if (resumed_ || !input.can_rewind()) return;
  measure(input);
  input.rewind();
}

void JobFiles::check_paths(const std::filesystem::path& given, const LineReader& input) const {
  for (const std::filesystem::path& path :
       {given, journal_path_, sorted_path_, record_path_, samples_path_, lease_path_, crashes_.path()}) {
    if (input.is_same_file(path) || (path != given && input.is_same_file(path.string() + ".tmp")))
      throw InputError("the input {} is also the output {}", input.name(), path.string());
    if (path_exists(path) && !std::filesystem::is_regular_file(path)) {
      throw InputError("the output {} is not a regular file; without -o, results go to standard output",
                       path.string());
    }
  }
}

bool JobFiles::has_unfinished_work() const {
  return (journal_ && !journal_->empty()) || path_exists(samples_path_);
}

std::optional<JobRecord> JobFiles::earlier_job() {
  const bool has_output = path_exists(output_path_);
  if (!path_exists(record_path_)) {
    if (has_output) refuse("exists, and has no job record");
    if (has_unfinished_work())
      refuse("has unfinished work in a .partial or .samples file, but no job record");
    return std::nullopt;
  }
  JobRecord record;
  try {
    record = parse_record(read_file(record_path_));
  } catch (const InputError& error) {
    refuse(fmt::format("has a job record, {}, that cannot be read: {}", record_path_.string(), error.what()));
  }
  keeps_crashes_ = identity_change(record.identity, record_.identity).empty();
  // A record alone protects nothing: its results were moved away, or there never were any.
  if (!has_output && !has_unfinished_work()) return std::nullopt;
  if (!has_output) record.state = JobRecord::State::unfinished;
  return record;
}

void JobFiles::take_over(const JobRecord& earlier, LineReader& input, bool retry_failed) {
  const std::string change = identity_change(earlier.identity, record_.identity);
  if (!change.empty()) refuse("belongs to a job with " + change);
  const bool goes_on = !earlier.complete() || (retry_failed && earlier.counts.failed() > 0);
  check_reproducible(earlier.identity.reproducible_on, goes_on);

  // A pipe has to be checked before anything is changed, and then read again.
  if (goes_on && !input.can_rewind()) input.spool(scratch_file());
  measure(input);
  const bool same_input = earlier.input_hash.empty() || earlier.input_hash == record_.input_hash;
  // A retry that was interrupted only goes on. Else two requests that crash the engine would take turns.
  drops_errors_ = retry_failed && goes_on && !(earlier.retrying && same_input);
  constexpr std::string_view other_input = "belongs to a job with another input";
  if (!same_input && !drops_errors_) refuse(other_input);

  if (!goes_on) {
    record_ = earlier;
    if (lease_) remove_side_files();  // which a kill during the job's last acts leaves behind
    return;
  }
  if (earlier.complete()) journal_.emplace(output_path_);
  if (journal_ && !journal_->recover(input, drops_errors_ ? Journal::Errors::drop : Journal::Errors::keep))
    refuse(drops_errors_ ? "belongs to a job with another input, in lines that did not fail" : other_input);
  // The job's own output appears only once the journal is whole.
  if (path_exists(output_path_) &&
      (!journal_ || counts().requests + journal_->dropped_errors() < total_requests_)) {
    refuse(earlier.complete() ? "has fewer results than the input has requests, and --retry-failed adds none"
                              : "exists, but its job record says that it was never written");
  }
  record_.stamp = earlier.stamp;
  record_.counts = counts();
  resumed_ = true;
  keeps_crashes_ = !drops_errors_;
}

// Without the flag any build may finish the job, so that no work is ever stranded.
void JobFiles::check_reproducible(const std::string& before, bool goes_on) const {
  const std::string& now = record_.identity.reproducible_on;
  if (now.empty()) return;
  if (before.empty()) refuse("belongs to a job that ran without --reproducible");
  if (goes_on && now != before) {
    refuse(fmt::format("belongs to a reproducible job of {}, which {} can finish only without --reproducible",
                       quote(before), quote(now)));
  }
}

void JobFiles::measure(LineReader& input) {
  while (input.peek(LineReader::wait_forever) != nullptr) input.pop();
  record_.input_hash = hash_text(input.digest().hash);
  total_requests_ = input.digest().requests;
}

ResultStamp JobFiles::start(const ResultStamp& stamp) {
  lease_->check();
  if (!keeps_crashes_) crashes_.remove();
  if (!journal_) journal_.emplace(journal_path_);
  if (!resumed_) {
    samples_->remove();
    record_.stamp = stamp;
  }
  // The results to keep are whole in one file or the other at every moment.
  if (journal_->path() == journal_path_) remove_if_present(output_path_);
  if (drops_errors_) {
    journal_->copy_to(journal_path_, sorted_path_);
    remove_if_present(output_path_);
  }
  journal_->drop_tail();
  journal_->sync();
  record_.counts = journal_->counts();
  store(record_);
  return record_.stamp;
}

void JobFiles::put(ResultLine result) {
  lease_->check();
  journal_->append(result);
}

void JobFiles::maintain() {
  lease_->check();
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
  samples_->remove();
  lease_->check();
  journal_->copy_to(output_path_, sorted_path_);
  record_.retrying = false;
  record_.state = JobRecord::State::complete;
  record_.input_hash = hash_text(input.hash);
  record_.counts = counts();
  store(record_);
  remove_side_files();
}

void JobFiles::remove_side_files() {
  journal_.reset();
  remove_if_present(journal_path_);
  remove_if_present(sorted_path_);
  crashes_.remove();
  lease_->release();
}

void JobFiles::stop() {
  if (sync_.valid()) sync_.get();
  journal_->sync();
  record_.state = JobRecord::State::stopped;
  record_.counts = counts();
  const std::lock_guard lock(store_mutex_);
  store(record_);
  stored_.reset();
  lease_->release();
}

void JobFiles::abandon(const std::function<void()>& end_process) {
  // Held to the end, so that no other thread's record follows this one.
  const std::lock_guard lock(store_mutex_);
  if (stored_ && stored_->complete()) return;
  if (stored_) {
    stored_->state = JobRecord::State::stopped;
    store(*stored_);
  }
  lease_->release();
  end_process();
}

void JobFiles::store(const JobRecord& record) {
  const std::string text = record_text(record);
  const std::lock_guard lock(store_mutex_);
  lease_->check();
  replace_file(record_path_, record_path_.string() + ".tmp",
               [&](const File& file) { file.write_at(0, text.data(), std::ssize(text)); });
  stored_ = record;
}

File JobFiles::scratch_file() const {
  try {
    File file(journal_path_.string() + ".tmp", File::Mode::create);
    remove_if_present(file.path());
    return file;
  } catch (const Error& error) {
    throw InputError("cannot write the output {}: {}", output_path_.string(), error.what());
  }
}

void JobFiles::refuse(std::string_view reason) const {
  throw InputError("{} {}; choose another output, or give --overwrite to start afresh{}",
                   output_path_.string(), reason, requeued_ ? " in a job that has not been requeued" : "");
}

}  // namespace infer_dist
