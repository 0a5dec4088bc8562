#include "weights/hub/hub.h"

#include <algorithm>
#include <cctype>

#include "core/base/error.h"
#include "core/base/format.h"
#include "core/base/progress.h"
#include "weights/formats/documents.h"
#include "weights/formats/safetensors.h"
#include "weights/hub/hub_cache.h"
#include "weights/hub/hub_client.h"
#include "weights/hub/hub_settings.h"

namespace infer_dist::weights {
namespace {

constexpr const char* hub_adapter_config = "adapter_config.json";

// Whether `name` is NAME or OWNER/NAME by the hub's rules. A name that looks like a model's file is taken for
// a mistyped path instead.
bool is_hub_name(std::string_view name) {
  const auto is_part = [](std::string_view part) {
    const auto is_word = [](unsigned char character) {
      return std::isalnum(character) != 0 || character == '_';
    };
    const auto is_inner = [&](char character) {
      return is_word(character) || character == '-' || character == '.';
    };
    return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
           std::ranges::all_of(part, is_inner) && part.find("--") == std::string_view::npos &&
           part.find("..") == std::string_view::npos;
  };
  for (const std::string_view extension : {".h5", ".json", ".safetensors", ".gguf"}) {
    if (name.ends_with(extension)) return false;
  }
  const size_t slash = name.find('/');
  return is_part(name.substr(0, slash)) &&
         (slash == std::string_view::npos || is_part(name.substr(slash + 1)));
}

std::string revision_of(const HubOptions& options) {
  return options.revision.empty() ? "main" : options.revision;
}

// A revision becomes a path in the cache, so it must not lead out of it. git forbids such names as well.
bool is_revision_name(std::string_view name) {
  return !name.starts_with('/') && !name.starts_with('.') && !name.ends_with('/') &&
         name.find("..") == std::string_view::npos &&
         std::ranges::all_of(name, [](unsigned char letter) { return letter > ' '; });
}

// Goes through the files that a snapshot must have, and returns the first that is missing. `obtain` says
// whether a file is there, and may download it first.
std::optional<std::string> first_missing_file(const std::filesystem::path& snapshot,
                                              const HubOptions& options,
                                              const std::function<bool(const std::string&)>& obtain) {
  // A PEFT adapter is refused when the snapshot is opened, so there is no need to download more of it.
  if (obtain(hub_adapter_config)) return std::nullopt;
  if (!obtain(options.required_document)) return options.required_document;
  std::string single(safetensors_file_name);
  if (!options.weights || obtain(single)) return std::nullopt;
  if (!obtain(std::string(safetensors_index_name))) return single;
  for (const auto& [file, tensors] : read_safetensors_index(snapshot / safetensors_index_name)) {
    if (!obtain(file)) return file;
  }
  return std::nullopt;
}

std::filesystem::path find_cached_snapshot(const HubCache& cache, const HubOptions& options) {
  const std::optional<std::string> commit = cache.commit_of(revision_of(options));
  if (!commit) throw InputError("it is not in the cache {}", cache.folder().parent_path().string());
  const std::optional<std::string> missing =
      first_missing_file(cache.snapshot(*commit), options,
                         [&](const std::string& name) { return cache.has_file(*commit, name); });
  if (missing) throw InputError("its copy in {} lacks {}", cache.folder().string(), quote(*missing));
  return cache.snapshot(*commit);
}

// Stricter than `find_cached_snapshot`: every optional document must be cached or known not to exist. The
// cache is shared, and another library may have downloaded only the documents that it needs itself.
bool has_whole_snapshot(const HubCache& cache, const HubOptions& options) {
  const std::optional<std::string> commit = cache.commit_of(revision_of(options));
  if (!commit) return false;
  const auto has = [&](const std::string& name) { return cache.has_file(*commit, name); };
  const auto is_settled = [&](std::string_view name) {
    return has(std::string(name)) || cache.is_known_absent(*commit, std::string(name));
  };
  return std::ranges::all_of(document_names, is_settled) &&
         !first_missing_file(cache.snapshot(*commit), options, has);
}

// Downloads a revision of a model into the cache.
class SnapshotDownload {
 public:
  SnapshotDownload(const std::string& model, const HubCache& cache, const HubOptions& options)
      : cache_(cache), options_(options), client_(read_hub_settings(), model, options.progress) {}

  // Empty until the hub has said which commit the revision is.
  const std::string& commit() const { return commit_; }

  std::filesystem::path run() {
    const std::string revision = revision_of(options_);
    // Do not retry a busy hub if the cache has a complete snapshot to fall back on.
    HubFile config = has_whole_snapshot(cache_, options_)
                         ? client_.look_up_once(revision, options_.required_document)
                         : client_.look_up(revision, options_.required_document);
    if (!config.exists) config = client_.look_up(revision, hub_adapter_config);
    if (!config.exists) {
      throw InputError("the hub has no such model{}, or none with a {}",
                       options_.revision.empty() ? "" : " at revision " + quote(revision),
                       options_.required_document);
    }
    if (is_whole_commit_hash(revision) && config.commit != revision)
      throw InputError("the hub answers with commit {} instead of {}", config.commit, revision);
    // All other files are requested by commit, so that a concurrent upload cannot mix two versions.
    commit_ = config.commit;
    // The documents are downloaded before the weights, so that a snapshot with all its weights also has all
    // its documents.
    for (const std::string_view name : document_names) obtain(std::string(name));
    const std::optional<std::string> missing = first_missing_file(
        cache_.snapshot(commit_), options_, [&](const std::string& name) { return obtain(name); });
    if (missing == safetensors_file_name) {
      throw InputError("the hub has no {} for it, and pytorch_model.bin and GGUF files are not supported",
                       *missing);
    }
    if (missing) throw InputError("the hub lacks its file {}", quote(*missing));
    if (options_.weights) cache_.remove_abandoned_downloads();
    // This comes last, so that the entry in refs never points to an unfinished download.
    cache_.set_commit_of(revision, commit_);
    return cache_.snapshot(commit_);
  }

 private:
  bool obtain(const std::string& name) {
    if (cache_.has_file(commit_, name)) return true;
    if (cache_.is_known_absent(commit_, name)) return false;
    const HubFile file = client_.look_up(commit_, name);
    if (!file.exists) {
      if (file.absence_is_certain) cache_.note_absent(commit_, name);
      return false;
    }
    Progress progress(fmt::format("Downloading {}", quote(name)), options_.progress);
    const auto report = [&](int64_t done) {
      progress.update(done, file.size, fmt::format("{} of {}", format_bytes(done), format_bytes(file.size)));
    };
    const auto complete = [&](const File& target) { client_.download(file, target, report); };
    if (!cache_.ensure_blob(file.etag, file.size, complete, report))
      throw NetworkError("{} arrived twice with other contents than its hash {} says", quote(name),
                         file.etag);
    cache_.link_file(commit_, name, file.etag);
    return true;
  }

  const HubCache& cache_;
  const HubOptions& options_;
  HubClient client_;
  std::string commit_;
};

std::filesystem::path resolve_hub_name(const std::string& model, const HubOptions& options) {
  const HubCache cache(hub_cache_folder(), model);
  if (!options.download) return find_cached_snapshot(cache, options);

  const bool offline = hub_is_offline();
  std::string failure = "HF_HUB_OFFLINE is set";
  bool transient = false;
  std::optional<SnapshotDownload> download;
  try {
    if (!offline) return download.emplace(model, cache, options).run();
  } catch (const NetworkError& error) {
    failure = error.what();
    transient = true;
  } catch (const InputError& error) {
    failure = error.what();
  } catch (const std::filesystem::filesystem_error& error) {
    failure = fmt::format("cannot write {}: {}", error.path1().string(), error.code().message());
  }
  std::filesystem::path snapshot;
  try {
    snapshot = find_cached_snapshot(cache, options);
    // The failed download was of this very snapshot, so the cached copy may lack a file such as the chat
    // template.
    if (download && download->commit() == snapshot.filename()) {
      throw InputError("its copy in {} may lack files, and serves as it is only with HF_HUB_OFFLINE=1",
                       cache.folder().string());
    }
  } catch (const InputError& error) {
    if (transient) throw NetworkError("{}; {}", failure, error.what());
    throw InputError("{}; {}", failure, error.what());
  }
  if (!offline && options.progress != nullptr)
    fmt::print(options.progress, "Using the cached copy of {}: {}\n", model, failure);
  return snapshot;
}

}  // namespace

std::filesystem::path resolve_model(const std::string& name_or_path, const HubOptions& options) {
  std::error_code error;
  if (std::filesystem::exists(name_or_path, error)) {
    if (revision_of(options) == "main") return name_or_path;
    throw InputError("{} is a local path, so it has no revision {}", quote(name_or_path),
                     quote(options.revision));
  }
  if (!is_revision_name(revision_of(options)))
    throw InputError("{} is not the name of a branch, tag or commit", quote(options.revision));
  if (error || is_present(name_or_path) || !is_hub_name(name_or_path)) {
    throw InputError("cannot open model {}: {}", quote(name_or_path),
                     error ? error.message() : "there is no such file or folder");
  }
  const std::string problem =
      fmt::format("model {} is no file or folder here, and cannot be had from the hub", quote(name_or_path));
  try {
    return resolve_hub_name(name_or_path, options);
  } catch (const NetworkError& failure) {
    throw NetworkError("{}: {}", problem, failure.what());
  } catch (const InputError& failure) {
    throw InputError("{}: {}", problem, failure.what());
  }
}

}  // namespace infer_dist::weights
