#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>

#include "core/base/file.h"
#include "weights/hub/http.h"
#include "weights/hub/hub_settings.h"

namespace infer_dist {

// What the hub says about one file of a model. `commit` and `etag` are fit to be file names.
struct HubFile {
  std::string name;
  bool exists = false;
  bool absence_is_certain = false;  // the hub itself said so, not just some server on the way
  std::string commit;
  std::string etag;
  int64_t size = 0;
};

// Asks a hub about the files of one model, and downloads them. It retries what may pass (status 429 or 5xx,
// a broken connection), and throws a NetworkError when that does not help.
class HubClient {
 public:
  // `log` is told of each wait before a retry, and may be null.
  HubClient(HubSettings settings, std::string model, std::FILE* log);

  HubFile look_up(const std::string& revision, const std::string& name);
  HubFile look_up_once(const std::string& revision, const std::string& name);

  // Completes `target`, which holds nothing or the file's first bytes. A retry goes on where the transfer
  // broke.
  void download(const HubFile& file, const File& target, const std::function<void(int64_t bytes)>& report);

 private:
  std::string url_of(const std::string& revision, const std::string& name) const;
  // Follows redirects until `is_enough`, if given, accepts one. The token goes to the hub's own origin only.
  ClientResponse send(ClientRequest request, const std::function<bool(const ClientResponse&)>& is_enough);
  // From byte `done` on, which it keeps up to date even when it throws.
  void transfer(const HubFile& file, const File& target, int64_t& done,
                const std::function<void(int64_t bytes)>& report);
  [[noreturn]] void throw_for_status(const ClientResponse& response, const std::string& name) const;
  // Waits, after `failures` attempts in a row that made no progress. False if there is to be no retry.
  bool await_retry(const NetworkError& error, int failures) const;

  HubSettings settings_;
  std::string model_;
  std::FILE* log_;
  HttpClient http_;
  bool has_answered_ = false;
};

}  // namespace infer_dist
