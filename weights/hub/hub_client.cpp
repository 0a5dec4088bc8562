#include "weights/hub/hub_client.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <filesystem>
#include <random>
#include <thread>

#include "core/base/format.h"
#include "weights/hub/hub_cache.h"

namespace infer_dist::weights {
namespace {

// Strips the weak prefix and the quotes: W/"abc" gives abc.
std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

// Negative when `text` is not a count.
int64_t parse_header_count(const std::string& text) {
  int64_t size = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  return error == std::errc() && end == text.data() + text.size() ? size : -1;
}

// How long the server asks us to wait. Instead of Retry-After, the hub may send a RateLimit header such as
// "resolvers";r=0;t=55.
std::optional<std::chrono::seconds> requested_wait(const ClientResponse& response) {
  if (response.retry_after || response.status != 429) return response.retry_after;
  const std::string limit = response.header("ratelimit");
  const size_t found = limit.rfind("t=");
  const int64_t seconds = found == std::string::npos ? -1 : parse_header_count(limit.substr(found + 2));
  return seconds > 0 ? std::optional(std::chrono::seconds(seconds)) : std::nullopt;
}

}  // namespace

HubClient::HubClient(HubSettings settings, std::string model, std::FILE* log)
    : settings_(std::move(settings)), model_(std::move(model)), log_(log), http_(settings_.certificates) {}

std::string HubClient::url_of(const std::string& revision, const std::string& name) const {
  std::string url = fmt::format("{}/{}/resolve/{}", settings_.endpoint, model_, escape_for_url(revision));
  for (const std::filesystem::path& part : std::filesystem::path(name))
    url += '/' + escape_for_url(part.string());
  return url;
}

ClientResponse HubClient::send(ClientRequest request,
                               const std::function<bool(const ClientResponse&)>& is_enough) {
  constexpr int max_redirects = 10;
  const std::string hub = origin_of(settings_.endpoint);
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    const std::string origin = origin_of(request.url);
    if (hub.starts_with("https:") && !origin.starts_with("https:")) {
      throw InputError("{} redirects to {}, which is not encrypted", hub, origin);
    }
    request.bearer_token = origin == hub ? settings_.token : "";
    ClientResponse response = http_.send(request);
    has_answered_ = true;
    if ((is_enough && is_enough(response)) || response.redirect.empty()) return response;
    request.url = response.redirect;
  }
  throw InputError("{} redirects more than {} times", hub, max_redirects);
}

void HubClient::throw_for_status(const ClientResponse& response, const std::string& name) const {
  const std::string answer =
      fmt::format("{} answers {} for {}", origin_of(settings_.endpoint), response.status, quote(name));
  if (response.status == 408 || response.status == 429 || response.status >= 500) {
    const std::optional<std::chrono::seconds> wait = requested_wait(response);
    NetworkError error("{}; try again {}", answer,
                       wait && wait->count() > 0 ? fmt::format("in {} s", wait->count()) : "later");
    error.retry_after = wait;
    throw NetworkError(error);
  }
  if (response.status == 401 || response.status == 403) {
    throw InputError("{}: there is no such model, or it is gated or private and {}", answer,
                     settings_.token.empty() ? "needs HF_TOKEN" : "the token gives no access to it");
  }
  throw InputError("{}", answer);
}

bool HubClient::await_retry(const NetworkError& error, int failures) const {
  using Duration = std::chrono::duration<double>;
  constexpr int max_retries = 5;
  constexpr std::chrono::seconds longest_wait{600};
  // A compute node without a network should fail at once.
  if (error.unreachable && !has_answered_) return false;
  if (failures > max_retries || (error.retry_after && *error.retry_after > longest_wait)) return false;

  Duration wait = error.retry_after ? *error.retry_after : Duration(0.25 * (1 << failures));
  // Jitter keeps the tasks of a job array from all retrying at the same moment.
  std::random_device random;
  wait *= std::uniform_real_distribution(1.0, 1.25)(random);
  if (log_ != nullptr) fmt::print(log_, "Retrying in {:.1f} s: {}\n", wait.count(), error.what());
  // Sleep in short pieces. Each wake-up uses a little CPU time, which the watchdog counts as progress. One
  // long sleep would look like a stall.
  const auto end = std::chrono::steady_clock::now() + wait;
  while (std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  return true;
}

HubFile HubClient::look_up(const std::string& revision, const std::string& name) {
  for (int failures = 1;; ++failures) {
    try {
      return look_up_once(revision, name);
    } catch (const NetworkError& error) {
      if (!await_retry(error, failures)) throw;
    }
  }
}

HubFile HubClient::look_up_once(const std::string& revision, const std::string& name) {
  // For a large (LFS) file, the hub redirects to a storage server, whose etag is not the hub's. So the
  // metadata are taken from the headers of the redirect itself.
  HubFile file{.name = name};
  std::string size;
  const auto take_description = [&](const ClientResponse& response) {
    if (file.commit.empty()) file.commit = response.header("x-repo-commit");
    if (file.etag.empty()) file.etag = response.header("x-linked-etag");
    if (size.empty()) size = response.header("x-linked-size");
    return !file.commit.empty() && !file.etag.empty() && !size.empty();
  };
  const ClientResponse response = send(
      {.url = url_of(revision, name), .timeout_seconds = settings_.answer_timeout_seconds}, take_description);
  if (response.status == 404) {
    file.absence_is_certain = response.header("x-error-code") == "EntryNotFound";
    return file;
  }
  if (response.status != 200 && response.redirect.empty()) throw_for_status(response, name);

  file.exists = true;
  file.etag = bare_etag(file.etag.empty() ? response.header("etag") : file.etag);
  file.size = parse_header_count(size.empty() ? response.header("content-length") : size);
  if (!is_hub_hash(file.commit) || !is_hub_hash(file.etag) || file.size < 0) {
    throw InputError("{} does not answer as a hub does: {} comes without a valid commit, etag or size",
                     origin_of(settings_.endpoint), quote(name));
  }
  return file;
}

void HubClient::transfer(const HubFile& file, const File& target, int64_t& done,
                         const std::function<void(int64_t bytes)>& report) {
  bool started = false;
  const auto receive = [&](const ClientResponse& response, std::string_view data) {
    if (!started && response.status != 206) {
      done = 0;  // this server ignores ranges
    } else if (!started && !response.header("content-range").starts_with(fmt::format("bytes {}-", done))) {
      throw InputError("the hub sends another range of {} than was asked for", quote(file.name));
    }
    started = true;
    if (std::ssize(data) > file.size - done) {
      target.truncate(0);
      throw InputError("the hub sends more than the {} bytes that {} should have", file.size,
                       quote(file.name));
    }
    target.write_at(done, data.data(), std::ssize(data));
    done += std::ssize(data);
    report(done);
  };
  const ClientResponse response = send({.url = url_of(file.commit, file.name),
                                        .first_byte = done,
                                        .timeout_seconds = settings_.stall_timeout_seconds,
                                        .receive = receive},
                                       nullptr);
  if (response.status / 100 != 2) throw_for_status(response, file.name);
  if (done < file.size) throw NetworkError("the hub ends the file early");
}

void HubClient::download(const HubFile& file, const File& target,
                         const std::function<void(int64_t bytes)>& report) {
  if (target.size() > file.size) target.truncate(0);
  int64_t done = target.size();
  int64_t furthest = done;
  for (int failures = 0; done < file.size;) {
    try {
      transfer(file, target, done, report);
    } catch (const NetworkError& error) {
      failures = done > furthest ? 0 : failures + 1;
      furthest = std::max(furthest, done);
      if (!await_retry(error, failures)) {
        throw NetworkError("{} stopped at {} of {} bytes, where the next run goes on: {}", quote(file.name),
                           furthest, file.size, error.what());
      }
    }
  }
}

}  // namespace infer_dist::weights
