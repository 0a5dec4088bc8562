// The half of JobFiles that inspects what an earlier run has left, and decides whether and how to resume it.

#include <unistd.h>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/io/replace_file.h"
#include "frontend/journal/job_files.h"
#include "frontend/journal/output_file.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/log_line.h"
#include "frontend/table/table.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view other_model = "belongs to a job with another model";
constexpr std::string_view changed_output =
    "has been changed or damaged since its job wrote it; delete any bad lines to have their requests run "
    "again";

constexpr std::string_view limits_not_raised =
    "warning: --retry length keeps the results whose limit is no larger than before; raise --max-tokens, or "
    "max_tokens in the lines that give their own";

// Opens a finished output for random access. A compressed one is first decompressed into a scratch file.
File open_results(const std::filesystem::path& output) {
  File stored(output, File::Mode::read);
  // Plain results begin with a brace, and no compression format does.
  char first = '{';
  if (stored.size() > 0) stored.read_at(0, &first, 1);
  if (first == '{' && read_output(output).text_bytes == stored.size()) return stored;
  File text = make_scratch_file(output);
  read_output(output, &text);
  return text;
}

}  // namespace

JobFiles::JobFiles(const JobOptions& options, JobInput& input)
    : options_(options),
      paths_(options.output, input),
      crashes_(paths_.crashes),
      record_{.retrying = options.retry_failed, .identity = options.identity, .origin = options.origin} {
  const bool overwrite = options.overwrite && options.owner.restarts == 0;
  if (options.overwrite && !overwrite)
    log_line(options.log, "ignoring --overwrite, since SLURM has requeued this job");
  // Do not take the lease for what looks like a complete job, since its folder may be read-only.
  const bool at_rest =
      path_exists(paths_.output) && !path_exists(paths_.journal) && !path_exists(paths_.lease);
  if (!at_rest || overwrite || options.retry_failed || options.retry_length) take_lease();

  const std::optional<JobRecord> earlier = overwrite ? std::nullopt : earlier_job();
  if (earlier) {
    resume_from(*earlier, input);
  } else if (!path_exists(paths_.output) && !has_unfinished_work()) {
    stored_ = record_;
  }
  if (complete()) return;
  if (!lease_) throw InputError("another job has just started on {}", paths_.output.string());
  if (keeps_crashes_) crashes_.load();
  if (!resumed_) return;
  if (resumed_->identity.reproducible_on != record_.identity.reproducible_on)
    log_line(options.log, "warning: this run lacks --reproducible, so the job is no longer reproducible");
  samples_->load();
  input.rewind();
}

void JobFiles::take_lease() {
  samples_.emplace(paths_.samples, paths_.journal, lease_.emplace(paths_.lease, options_),
                   options_.save_interval);
}

bool JobFiles::has_unfinished_work() const {
  return (path_exists(paths_.journal) && File(paths_.journal, File::Mode::read).size() > 0) ||
         path_exists(paths_.samples);
}

std::optional<JobRecord> JobFiles::earlier_job() {
  const bool has_output = path_exists(paths_.output);
  const bool has_table = !paths_.table.empty() && path_exists(paths_.table);
  if (!path_exists(paths_.record)) {
    if (has_output || has_table) refuse("exists, and has no job record");
    if (has_unfinished_work())
      refuse("has unfinished work in a .partial or .samples file, but no job record");
    return std::nullopt;
  }
  // A table is written after its results, and removed before them.
  if (has_table && !has_output)
    refuse(fmt::format("exists without {}, which its job needs to go on", paths_.output.string()));
  JobRecord record;
  try {
    record = parse_record(read_file(paths_.record));
  } catch (const InputError& error) {
    refuse(
        fmt::format("has a job record, {}, that cannot be read: {}", paths_.record.string(), error.what()));
  }
  // A record without results protects nothing, so start a new job. Its crash log still applies if the model
  // and settings are the same.
  if (!has_output && !has_unfinished_work()) {
    keeps_crashes_ = path_exists(paths_.crashes) &&
                     settings_change(record.identity, record_.identity).empty() &&
                     (record.model_hash.empty() || has_model_of(record));
    return std::nullopt;
  }
  if (!has_output) record.state = JobRecord::State::unfinished;
  return record;
}

void JobFiles::resume_from(const JobRecord& earlier, JobInput& input) {
  const LengthRetry limits(earlier.identity, record_.identity);
  if (options_.retry_length) length_retry_ = limits;
  const std::string change =
      settings_change(limits.with_raised_default(earlier.identity, record_.identity), record_.identity);
  // Compare the model now if its hash is ready. Otherwise hashing continues while the model loads, and
  // `prepare` compares it.
  const bool hash_is_quick =
      earlier.version_2 ||
      options_.model.hash.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
  if (hash_is_quick && !has_model_of(earlier)) refuse(other_model);
  if (!change.empty()) refuse("belongs to a job with " + change);
  if (limits.default_is_raised() && !length_retry_) {
    refuse(fmt::format("belongs to a job with {}, which only --retry length may raise",
                       settings_change(earlier.identity, record_.identity)));
  }
  check_reproducible(earlier.identity.reproducible_on, false);
  const bool cut_short = earlier.complete() && output_is_cut_short(earlier);
  const bool stale_table = earlier.complete() && table_is_stale(earlier, input);

  // A pipe must be compared with the earlier input before anything is changed, and then read again. So it is
  // copied to a scratch file, unless the folder is read-only.
  const std::filesystem::path folder = std::filesystem::absolute(paths_.output).parent_path();
  if (lease_ || access(folder.c_str(), W_OK) == 0) input.spool_pipes(paths_.output);
  const bool extends_input = hash_input(input, earlier.input);
  const bool goes_on = !earlier.complete() || cut_short || stale_table ||
                       earlier.input.all != record_.input.all ||
                       (options_.retry_failed && earlier.counts.failed() > 0) || limits.default_is_raised();
  if (!goes_on) {
    if (!hash_is_quick && !has_model_of(earlier)) refuse(other_model);
    if (length_retry_ && earlier.counts.finish_reasons.contains("length"))
      log_line(options_.log, limits_not_raised);
    stored_ = record_ = earlier;
    if (lease_) remove_side_files();  // left behind if the job was killed while cleaning up
    return;
  }
  check_reproducible(earlier.identity.reproducible_on, true);
  if (!lease_) {
    take_lease();
    const std::optional<JobRecord> now = earlier_job();
    if (!now || record_text(*now) != record_text(earlier))
      throw InputError("another job has just written {}", paths_.output.string());
  }
  // An interrupted retry continues without dropping errors again. Otherwise, with two poison requests, each
  // restart would drop the error of one and run it again, so the job would never finish.
  drops_errors_ = options_.retry_failed && !(earlier.retrying && extends_input);
  keeps_crashes_ = !drops_errors_;
  recover_results(earlier, input, extends_input);
  if (cut_short) {
    log_line(options_.log,
             fmt::format("warning: {} is cut short: it has {} of its {} results, so the rest run again",
                         paths_.output.string(), counts().requests, earlier.counts.requests));
  }
  resumed_ = earlier;
  record_.ignored_fields = earlier.ignored_fields;
  if (earlier.complete() || earlier.version_2 || drops_errors_ || length_retry_) return;
  stored_ = earlier;
  stored_->counts = counts();
}

bool JobFiles::has_model_of(const JobRecord& earlier) const {
  return earlier.model_hash ==
         (earlier.version_2 ? options_.model.hash_in_record_v2() : options_.model.hash.get());
}

// A run without --reproducible may finish any job, on any build, so that no work is ever stranded.
void JobFiles::check_reproducible(const std::string& before, bool goes_on) const {
  const std::string& now = record_.identity.reproducible_on;
  if (now.empty()) return;
  if (before.empty()) refuse("belongs to a job that ran without --reproducible");
  if (goes_on && now != before) {
    refuse(fmt::format("belongs to a reproducible job of {}, which {} can finish only without --reproducible",
                       quote(before), quote(now)));
  }
}

bool JobFiles::output_is_cut_short(const JobRecord& earlier) const {
  const OutputContents found = read_output(paths_.output);
  const bool has_all = found.lines == earlier.counts.requests &&
                       (earlier.version_2 || hash_text(found.hash) == earlier.output_hash);
  if (has_all && found.ends_well) return false;
  if (!paths_.table.empty() && found.file_bytes >= earlier.output_bytes)
    refuse(fmt::format("has its results in {}, which is damaged", paths_.output.string()));
  // Only a file that has shrunk counts as cut short. Corrupt compressed data also ends the text early, but
  // may have changed the lines before that point.
  const bool smaller = earlier.version_2 || found.file_bytes < earlier.output_bytes;
  if (!smaller || (!has_all && found.lines >= earlier.counts.requests)) refuse(changed_output);
  return true;
}

bool JobFiles::table_is_stale(const JobRecord& earlier, const JobInput& input) const {
  if (input.table() == nullptr) return false;
  if (!path_exists(paths_.table)) return true;
  if (hash_text(hash_contents(File(paths_.table, File::Mode::read))) != earlier.table_hash)
    refuse("has been changed or damaged since its job wrote it; move it away to have it written again");
  return earlier.table_input_stamp != input.table()->stamp();
}

bool JobFiles::hash_input(JobInput& input, const InputHashes& earlier) {
  const auto has_reached_earlier = [&] {
    const std::string hash = hash_text(input.digest().hash);
    return hash == earlier.all || hash == earlier.before_torn_line;
  };
  bool extends = earlier.all.empty() || has_reached_earlier();
  while (input.peek(LineReader::wait_forever) != nullptr) {
    input.pop();
    extends = extends || has_reached_earlier();
  }
  record_.input = input.hashes();
  total_requests_ = input.digest().requests;
  return extends;
}

void JobFiles::recover_results(const JobRecord& earlier, JobInput& input, bool extends_input) {
  // A version 2 record has no hash of the input before a torn last line. For a complete job, the results' ids
  // can still show that the input has only been extended.
  const bool may_be_torn = earlier.version_2 && earlier.complete();
  const std::string_view other_input =
      paths_.table.empty()
          ? "belongs to a job with another input, which this one does not extend"
          : "belongs to a job with another template, or with rows that this input does not begin with";
  const bool lines_may_change = drops_errors_ || length_retry_;
  if (!extends_input && !lines_may_change && !may_be_torn) refuse(other_input);

  if (earlier.complete()) {
    journal_.emplace(open_results(paths_.output), Journal::Checksums::optional);
  } else {
    journal_.emplace(path_exists(paths_.journal) ? File(paths_.journal, File::Mode::update)
                                                 : make_scratch_file(paths_.output),
                     earlier.version_2 ? Journal::Checksums::optional : Journal::Checksums::required);
  }
  const Journal::Recovery recovery =
      journal_->recover(input, drops_errors_ ? Journal::Errors::drop : Journal::Errors::keep, length_retry_);
  if (!recovery.fits_input) {
    refuse(length_retry_
               ? "belongs to a job with another input, in lines that do not run again under a larger limit"
           : drops_errors_ ? "belongs to a job with another input, in lines that did not fail"
                           : other_input);
  }
  if (!extends_input && !lines_may_change && !recovery.dropped_torn_line) refuse(other_input);

  if (earlier.complete()) {
    // Unreadable lines in a finished output may be the user's own edits, which a rewrite would lose.
    if (recovery.damaged_lines > 0) refuse(changed_output);
  } else if (path_exists(paths_.output)) {
    // The job may have been killed after writing the output and before marking the record complete. The
    // output then has exactly the journal's results.
    const OutputContents found = read_output(paths_.output);
    if (found.hash != recovery.hash || !found.ends_well)
      refuse("exists, but its job record says that it was never written");
  }
  if (recovery.damaged_lines > 0) {
    log_line(
        options_.log,
        fmt::format("warning: {} has {} damaged line{}; the requests without a result run again",
                    paths_.journal.string(), recovery.damaged_lines, recovery.damaged_lines == 1 ? "" : "s"));
  }
  if (length_retry_ && earlier.complete() && counts().finish_reasons.contains("length"))
    log_line(options_.log, limits_not_raised);
  context_used_ = recovery.context_used;
  rewrites_journal_ = earlier.complete() || earlier.version_2 || drops_errors_ ||
                      recovery.dropped_torn_line || recovery.dropped_cut_results > 0 ||
                      recovery.damaged_lines > 0 || !path_exists(paths_.journal);
}

void JobFiles::scan(JobInput& input) {
  if (resumed_) return;
  if (!input.can_rewind()) return input.read_files();
  hash_input(input, {});
  input.rewind();
}

void JobFiles::prepare(JobInput& input, const ResultHeader& header, int32_t engine_context) {
  record_.header = resumed_ ? resumed_->header : header;
  record_.context_length = engine_context;
  if (!resumed_) {
    if (input.peek(LineReader::wait_forever) == nullptr &&
        (path_exists(paths_.output) || has_unfinished_work())) {
      throw InputError("{} has no requests, so --overwrite would only delete the results in {}",
                       input.names(), paths_.output.string());
    }
    return;
  }
  if (!resumed_->version_2 && !has_model_of(*resumed_)) refuse(other_model);
  record_.model_hash = options_.model.hash.get();
  // Keep the earlier context length, unless this run's is larger and no kept result was affected by the
  // smaller one.
  const int32_t before = resumed_->context_length;
  if (before > 0 && counts().requests > 0 && (before > engine_context || context_used_ >= before))
    record_.context_length = before;
}

void JobFiles::refuse(std::string_view reason) const {
  throw InputError("{} {}; choose another output, or give --overwrite to start afresh{}",
                   paths_.visible().string(), reason,
                   options_.owner.restarts > 0 ? " in a job that has not been requeued" : "");
}

}  // namespace infer_dist::frontend
