#include "text/grammar/schema/string_formats.h"

#include <map>
#include <mutex>

#include "text/grammar/regex/regex_compiler.h"
#include "text/grammar/regex/regex_parser.h"

namespace infer_dist::text {
namespace {

using FormatTable = std::map<std::string, StringFormat, std::less<>>;

// RFC 3339, without the year 0 and leap seconds, which Python's types cannot hold.
void add_time_formats(FormatTable& formats) {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string date = fmt::format(
      R"(((?!0000)\d{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|(\d\d{0}|{0}00)-02-29))",
      by_four);
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  formats["date"] = {date};
  formats["time"] = {time};
  formats["date-time"] = {date + "T" + time};
  // ISO 8601's durations as RFC 3339 has them, where no unit may be skipped between two others.
  const std::string clock = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", R"(\d{1,5})");
  formats["duration"] = {
      fmt::format("P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", R"(\d{1,5})", clock)};
}

// Returns the expression for an IPv4 address.
std::string add_address_formats(FormatTable& formats) {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))", group = "[0-9a-fA-F]{1,4}";
  const std::string v4 = fmt::format(R"({0}(\.{0}){{3}})", octet);
  std::string v6 = fmt::format("{0}(:{0}){{7}}", group);
  for (int before = 0; before < 8; ++before) {  // "::" stands for at least one of the eight groups
    const auto groups = [&](int least, int most) {
      return most == 0 ? "" : fmt::format("{0}(:{0}){{{1},{2}}}", group, least - 1, most - 1);
    };
    v6 += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  }
  v6 = fmt::format("({}|::ffff:{})", v6, v4);

  // pydantic's formats. A network's address has no bits beyond its prefix.
  const std::string v4_interface = v4 + R"(/([12]?\d|3[0-2]))",
                    v6_interface = v6 + R"(/([1-9]?\d|1[01]\d|12[0-8]))";
  const std::string v4_network =
      fmt::format(R"({1}/32|{0}\.{0}\.{0}\.0/(2[4-9]|3[01])|{0}\.{0}\.0\.0/(1[6-9]|2[0-3]))"
                  R"(|{0}\.0\.0\.0/([89]|1[0-5])|0\.0\.0\.0/[0-7])",
                  octet, v4);
  const std::string v6_network = fmt::format(
      R"({1}/128|({0}:){{1,4}}:/(6[4-9]|[7-9]\d|1[01]\d|12[0-7])|({0}:){{1,3}}:/(4[89]|5\d|6[0-3]))"
      R"(|({0}:){{1,2}}:/(3[2-9]|4[0-7])|{0}::/(1[6-9]|2\d|3[01])|::/0)",
      group, v6);
  const auto add_family = [&](const std::string& kind, const std::string& four, const std::string& six) {
    formats["ipv4" + kind] = {four};
    formats["ipv6" + kind] = {six};
    formats["ipvany" + (kind.empty() ? "address" : kind)] = {four + "|" + six};
  };
  add_family("", v4, v6);
  add_family("interface", v4_interface, v6_interface);
  add_family("network", v4_network, v6_network);
  formats["ip-address"] = {v4};  // draft 3
  return v4;
}

void add_internet_formats(FormatTable& formats, const std::string& ipv4) {
  // A label has no double hyphen, which would have to be valid Punycode. The last one is no number.
  const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string host = fmt::format(R"(({}\.)*[a-zA-Z](-?[a-zA-Z0-9])*)", label);
  for (const char* name : {"hostname", "idn-hostname", "host-name"}) formats[name] = {host, 63};

  // The top-level domains that RFC 6761 reserves take no mail.
  const std::string email = fmt::format(
      R"([\w+'-]+(\.[\w+'-]+)*@({}\.)+(?!(?i:arpa|invalid|local|localhost|onion|test)\b)[a-zA-Z]{{2,}})",
      label);
  formats["email"] = formats["idn-email"] = {email, 64};
  formats["name-email"] = {fmt::format(R"({0}|\w+( \w+)* <{0}>)", email), 64};

  // RFC 3986. pydantic gives HttpUrl the format "uri" too, so a web address is the usual one.
  const std::string character = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
  const std::string port = R"((:([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?)";
  const std::string authority = fmt::format("({}|{}){}", host, ipv4, port);
  const std::string path = fmt::format("(/{}*)*", character);
  const std::string query = fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", character);
  const std::string uri = fmt::format(R"([a-zA-Z][a-zA-Z0-9+.-]*:(//(([\w.~:-]+@)?{0})?{1}|/?{2}+{1}){3})",
                                      authority, path, character, query);
  formats["http-url"] = {fmt::format("https?://{}{}{}", authority, path, query)};
  formats["uri"] = formats["iri"] = formats["url"] = {.regex = uri, .usual = "http-url"};
  formats["multi-host-uri"] = {
      fmt::format(R"([a-z][a-z0-9+]*://(\w+(:\w+)?@)?{}{}{})", authority, path, query)};
  const std::string relative = fmt::format(R"((/({0}+{1})?|[\w.~-]+{1})?{2})", character, path, query);
  for (const char* name : {"uri-reference", "iri-reference"})
    formats[name] = {fmt::format("{}|{}", uri, relative)};
  formats["uri-template"] = {R"(([\w!#$&()*+,./:;=?@~-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?\w+(,\w+)*\})*)"};
}

FormatTable make_format_table() {
  FormatTable formats;
  add_time_formats(formats);
  add_internet_formats(formats, add_address_formats(formats));
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version,
                       variant);
  };
  formats["uuid"] = {uuid("[0-9a-fA-F]", "[0-9a-fA-F]")};
  for (int version = 1; version <= 8; ++version)
    formats[fmt::format("uuid{}", version)] = {uuid(std::to_string(version), "[89abAB]")};
  const std::string pointer = "(/([^/~]|~[01])*)*";
  formats["json-pointer"] = {pointer};
  formats["relative-json-pointer"] = {fmt::format("(0|[1-9]+)(#|{})", pointer)};
  // Regular expressions are no regular language. These have at most one level of groups.
  const std::string atom =
      R"(([\w .,:;/@#%&=<>!~'"-]|\\[dDsSwW.*+?()|^$/\\\[\]{}]|\[\^?(a-[fz]|A-[FZ]|[01]-9|[\w .,:/@+]|\\[dsw.-])+-?\]))";
  const std::string quantifier = R"(([*+?]\??|\{\d\d?,?\}|\{[01],[1-9]\d?\})?)";
  formats["regex"] = {fmt::format(R"(({0}{1}|[|^$]|\((\?:)?({0}{1}|\|)*\){1})*)", atom, quantifier)};
  const auto base64 = [](std::string_view digit) {
    return fmt::format("({0}{{4}})*({0}[AQgw]==|{0}{{2}}[AEIMQUYcgkosw048]=)?", digit);
  };
  formats["byte"] = formats["base64"] = {base64("[A-Za-z0-9+/]")};
  formats["base64url"] = {base64(R"([\w-])")};
  return formats;
}

}  // namespace

const StringFormat* find_string_format(std::string_view name) {
  static const FormatTable formats = make_format_table();
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

const TextDfa& format_dfa(const StringFormat& format) {
  static std::mutex mutex;
  static std::map<const StringFormat*, TextDfa> compiled;
  const std::scoped_lock lock(mutex);
  if (const auto known = compiled.find(&format); known != compiled.end()) return known->second;
  GrammarBudget budget;
  return compiled[&format] =
             compile_regex(parse_regex(format.regex, budget), RegexMatch::whole, Reading::strict, budget);
}

}  // namespace infer_dist::text
