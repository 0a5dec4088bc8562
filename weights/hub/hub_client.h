#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>

#include "core/base/file.h"
#include "weights/hub/http.h"
#include "weights/hub/hub_settings.h"

namespace infer_dist::weights {

// The hub's metadata for one file of a model. `commit` and `etag` have passed `is_hub_hash`.
struct HubFile {
  std::string name;
  bool exists = false;
  bool absence_is_certain = false;  // the 404 came from the hub itself, and not from a proxy
  std::string commit;
  std::string etag;
  int64_t size = 0;
};

// Looks up and downloads the files of one model on a Hugging Face hub. It retries transient failures (status
// 408, 429 or 5xx, or a broken connection), and throws a NetworkError if they persist.
class HubClient {
 public:
  // Each wait before a retry is reported to `log`, which may be null.
  HubClient(HubSettings settings, std::string model, std::FILE* log);

  HubFile look_up(const std::string& revision, const std::string& name);
  // Like `look_up`, but without retries.
  HubFile look_up_once(const std::string& revision, const std::string& name);

  // Downloads the rest of `file` into `target`, which is empty or holds its first bytes. A retry resumes
  // where the transfer broke off.
  void download(const HubFile& file, const File& target, const std::function<void(int64_t bytes)>& report);

 private:
  std::string url_of(const std::string& revision, const std::string& name) const;
  // Follows redirects, and stops early at a response that `is_enough` accepts, if that is given. The token is
  // sent only to the hub's own origin.
  ClientResponse send(ClientRequest request, const std::function<bool(const ClientResponse&)>& is_enough);
  // One attempt to download from byte `done` on. It keeps `done` up to date even if it throws.
  void transfer(const HubFile& file, const File& target, int64_t& done,
                const std::function<void(int64_t bytes)>& report);
  [[noreturn]] void throw_for_status(const ClientResponse& response, const std::string& name) const;
  // Sleeps before a retry, longer the more `failures` in a row have made no progress. Returns false to give
  // up.
  bool await_retry(const NetworkError& error, int failures) const;

  HubSettings settings_;
  std::string model_;
  std::FILE* log_;
  HttpClient http_;
  bool has_answered_ = false;
};

}  // namespace infer_dist::weights
