#include "weights/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>

namespace infer_dist::weights {
namespace {

constexpr long connect_timeout_seconds = 8;

// The state of libcurl's callbacks. Exceptions must not pass through libcurl, so one is kept here and
// rethrown.
struct Transfer {
  const ClientRequest& request;
  CURL* curl;
  ClientResponse response;
  int64_t ignored_bytes = 0;  // counts the body of an error or a redirect, to bound it
  std::exception_ptr exception;
};

template <typename Value>
void set_curl_option(CURL* curl, CURLoption option, Value value) {
  const CURLcode code = curl_easy_setopt(curl, option, value);
  if (code != CURLE_OK) {
    throw Error("libcurl refuses option {}: {}", static_cast<int>(option), curl_easy_strerror(code));
  }
}

template <typename Value>
Value get_curl_info(CURL* curl, CURLINFO info) {
  Value value{};
  const CURLcode code = curl_easy_getinfo(curl, info, &value);
  if (code != CURLE_OK) throw Error("libcurl failed: {}", curl_easy_strerror(code));
  return value;
}

std::string lower_case(std::string_view text) {
  std::string lower;
  for (const unsigned char character : text) lower += static_cast<char>(std::tolower(character));
  return lower;
}

bool take_header(Transfer& transfer, std::string_view line) {
  // A new status line starts a new response. A proxy's may come before the server's.
  if (line.starts_with("HTTP/")) transfer.response.headers.clear();
  const size_t colon = line.find(':');
  const size_t last = line.find_last_not_of(" \t\r\n");
  if (colon == std::string_view::npos || last == colon) return true;
  const size_t first = line.find_first_not_of(" \t", colon + 1);
  transfer.response.headers[lower_case(line.substr(0, colon))] = line.substr(first, last + 1 - first);
  constexpr size_t max_headers = 1000;
  return transfer.response.headers.size() < max_headers;
}

bool take_body(Transfer& transfer, std::string_view data) {
  transfer.response.status = get_curl_info<long>(transfer.curl, CURLINFO_RESPONSE_CODE);
  if (transfer.response.status / 100 == 2 && transfer.request.receive) {
    transfer.request.receive(transfer.response, data);
    return true;
  }
  constexpr int64_t max_ignored_bytes = 1 << 20;
  return (transfer.ignored_bytes += std::ssize(data)) <= max_ignored_bytes;
}

template <bool (*take)(Transfer&, std::string_view)>
size_t curl_callback(char* data, size_t /*one*/, size_t bytes, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  try {
    return take(transfer, {data, bytes}) ? bytes : 0;
  } catch (...) {
    transfer.exception = std::current_exception();
    return 0;
  }
}

void set_deadlines(CURL* curl, const ClientRequest& request) {
  const auto timeout = static_cast<long>(request.timeout_seconds);
  set_curl_option(curl, CURLOPT_NOSIGNAL, 1L);
  set_curl_option(curl, CURLOPT_CONNECTTIMEOUT, connect_timeout_seconds);
#if LIBCURL_VERSION_NUM >= 0x075700
  // Do not wait past the deadline for a name server that never answers.
  set_curl_option(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
  if (request.receive) {
    set_curl_option(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);  // bytes a second
    set_curl_option(curl, CURLOPT_LOW_SPEED_TIME, timeout);
  } else {
    set_curl_option(curl, CURLOPT_TIMEOUT, timeout);
  }
}

[[noreturn]] void fail_transfer(CURLcode code, const std::string& origin, const char* reason) {
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
    throw InputError("cannot trust {}: {}", origin, reason);
  NetworkError error("cannot reach {}: {}", origin, reason);
  error.unreachable = code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
                      code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT;
  throw NetworkError(error);
}

}  // namespace

std::string ClientResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

HttpClient::HttpClient(CaCertificates certificates)
    : certificates_(std::move(certificates)), curl_(nullptr, curl_easy_cleanup) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK) curl_.reset(curl_easy_init());
  if (!curl_) throw Error("cannot start libcurl");
}

ClientResponse HttpClient::send(const ClientRequest& request) {
  const std::string origin = origin_of(request.url);
  CURL* curl = curl_.get();
  Transfer transfer{.request = request, .curl = curl};
  std::array<char, CURL_ERROR_SIZE> reason{};
  // Resets the handle on every way out, so that it keeps no pointers into this stack frame.
  const std::unique_ptr<CURL, void (*)(CURL*)> reset(curl, curl_easy_reset);

  set_curl_option(curl, CURLOPT_URL, request.url.c_str());
  set_curl_option(curl, CURLOPT_USERAGENT, "infer_dist");
  set_curl_option(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  set_curl_option(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  set_curl_option(curl, CURLOPT_ERRORBUFFER, reason.data());
  set_curl_option(curl, CURLOPT_HEADERFUNCTION, &curl_callback<take_header>);
  set_curl_option(curl, CURLOPT_HEADERDATA, &transfer);
  set_curl_option(curl, CURLOPT_WRITEFUNCTION, &curl_callback<take_body>);
  set_curl_option(curl, CURLOPT_WRITEDATA, &transfer);
  set_deadlines(curl, request);
  if (!certificates_.bundle.empty()) set_curl_option(curl, CURLOPT_CAINFO, certificates_.bundle.c_str());
  if (!certificates_.folder.empty()) set_curl_option(curl, CURLOPT_CAPATH, certificates_.folder.c_str());
  if (request.first_byte > 0)
    set_curl_option(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!request.bearer_token.empty()) {
    set_curl_option(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set_curl_option(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (code != CURLE_OK)
    fail_transfer(code, origin, reason[0] != 0 ? reason.data() : curl_easy_strerror(code));
  transfer.response.status = get_curl_info<long>(curl, CURLINFO_RESPONSE_CODE);
  // libcurl also gives 0 for a missing or malformed header, and a negative number for a date in the past.
  const auto retry_after = get_curl_info<curl_off_t>(curl, CURLINFO_RETRY_AFTER);
  if (retry_after > 0 || transfer.response.header("retry-after") == "0")
    transfer.response.retry_after = std::chrono::seconds(retry_after);
  // Some versions of libcurl report the Location header of an error too.
  const char* url = get_curl_info<char*>(curl, CURLINFO_REDIRECT_URL);
  if (url != nullptr && transfer.response.status / 100 == 3) transfer.response.redirect = url;
  return std::move(transfer.response);
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return std::string();
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return lower_case(text);
  };
  const bool valid = parsed && curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = valid ? part(CURLUPART_SCHEME) : "";
  // The URL is not shown, since it may hold a password or a signature.
  if (scheme != "http" && scheme != "https")
    throw InputError("the address is not an http:// or https:// URL");
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

std::string escape_for_url(std::string_view text) {
  std::string escaped;
  for (const unsigned char character : text) {
    const bool plain =
        std::isalnum(character) != 0 || character == '-' || character == '_' || character == '.';
    escaped += plain ? std::string(1, static_cast<char>(character)) : fmt::format("%{:02X}", character);
  }
  return escaped;
}

}  // namespace infer_dist::weights
