#include "frontend/protocol/request_limits.h"
#include "tests/frontend/io/input_encodings.h"
#include "tests/frontend/job/job_output.h"
#include "tests/frontend/pipe.h"
#include "tests/support/random.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view two_lines = "{\"a\": [1, {}], \"b\": \"\\\"]\\\\\"}\n{\"c\": \"é €, 🙂\"}\n";
constexpr std::u16string_view two_wide_lines =
    u"{\"a\": [1, {}], \"b\": \"\\\"]\\\\\"}\n{\"c\": \"é €, 🙂\"}\n";
constexpr std::u16string_view two_wide_elements =
    u"\ufeff [\r\n {\r\n  \"a\": [\r\n\t1,\r\n\t{}\r\n  ],\r\n  \"b\": \"\\\"]\\\\\"\r\n },\r\n {\"c\": \"é "
    u"€, 🙂\"}\r\n]";

TEST(InputFormats, GiveTheSameTextInPiecesOfAnySize) {
  const std::string array = utf16_bytes(two_wide_elements, true);
  for (const std::string& bytes :
       {std::string(two_lines), utf16_bytes(two_wide_lines, false), utf16_bytes(two_wide_lines, true), array,
        gzipped(two_lines), gzipped(array.substr(0, 31)) + gzipped("") + gzipped(array.substr(31))}) {
    for (size_t piece = 1; piece <= bytes.size(); ++piece)
      ASSERT_EQ(decode_in_pieces(bytes, piece), two_lines);
  }
}

TEST(InputFormats, GzipGivesAllThatEachPieceHolds) {
  // Lengths around the multiples of a block, at which zlib holds output back.
  for (const size_t length : {16383, 16384, 16385, 32768, 1000000}) {
    const std::string text(length, 'a');
    const std::string bytes = gzipped(text);
    std::string decoded;
    constexpr size_t trailer = 8;
    InputDecoder().decode(bytes.substr(0, bytes.size() - trailer), false, decoded);
    EXPECT_TRUE(decoded == text) << length;
    EXPECT_TRUE(decode_in_pieces(bytes + bytes, bytes.size()) == text + text) << length;
  }
}

TEST(InputFormats, AnArrayHoldsNothingBack) {
  InputDecoder decoder;
  std::string text;
  decoder.decode(R"([{"a": 1})", false, text);
  EXPECT_EQ(text, "{\"a\": 1}\n");
  decoder.decode(R"(, {"b": ["lo)", false, text);
  EXPECT_EQ(text, "{\"a\": 1}\n{\"b\": [\"lo");
}

TEST(InputFormats, AnyElementIsALine) {
  EXPECT_EQ(decode_in_pieces("[\n-1.5e3, null ,\"a, b\",[1\n2],{oops},] [] [{}]", 3),
            "-1.5e3\nnull\n\"a, b\"\n[1 2]\n{oops}\n{}\n");
  EXPECT_EQ(decode_in_pieces("[ ]\n", 1), "");
  EXPECT_EQ(decode_in_pieces("[]\n[{}]", 1), "{}\n");
  for (const char* lines : {"[1, 2]\n{}", "[]\n{}", "[\"a\"]", "\n\n", "x[{}]"})
    EXPECT_EQ(decode_in_pieces(lines, 1), lines);
}

TEST(InputFormats, IndentedObjectsAreLines) {
  const std::string objects = "{\r\n  \"a\": [\n    1,\n    \"}\"\n  ]\n}\n{}{\n\t\"b\": 2\n}";
  for (size_t piece = 1; piece <= objects.size(); ++piece)
    ASSERT_EQ(decode_in_pieces(objects, piece), "{\"a\": [1, \"}\"]}\n{}\n{\"b\": 2}\n");
  EXPECT_THAT([&] { decode_in_pieces(objects.substr(0, objects.size() - 1), 3); },
              throws_naming<InputError>("cut short", "object 3"));
  EXPECT_THAT([&] { decode_in_pieces(objects + ",\n{}", 3); },
              throws_naming<InputError>("between two objects"));
  for (const char* lines : {"{\n{}\n", "{", "{ \"a\": 1}\n"}) EXPECT_EQ(decode_in_pieces(lines, 1), lines);
}

TEST(InputFormats, RandomArraysGiveTheirElements) {
  Dice dice(1);
  const std::function<Json(int)> draw = [&](int depth) -> Json {
    std::string text;
    for (int left = dice.between(0, 5); left > 0; --left) text += "\"\\[]{}, \n:a"[dice.between(0, 10)];
    if (depth == 0 || dice.one_in(4)) return dice.one_in(2) ? Json(text) : Json(dice.between(-99, 99));
    if (dice.one_in(2)) return Json::array({draw(depth - 1), draw(depth - 1)});
    return dice.one_in(5) ? Json::object() : Json::object({{text, draw(depth - 1)}});
  };
  for (int round = 0; round < 100; ++round) {
    const std::vector<Json> elements = {Json::object(), draw(4), draw(4), draw(4)};
    ASSERT_EQ(parse_lines(decode_in_pieces(Json(elements).dump(dice.between(-1, 3)), dice.between(1, 40))),
              elements);
  }
}

TEST(InputFormats, NoCutLooksWhole) {
  const auto expect_cut = [](const std::string& bytes, size_t length) {
    EXPECT_THAT([&] { decode_in_pieces(bytes.substr(0, length), 7); }, throws_naming<InputError>("cut short"))
        << length << " bytes of " << bytes;
  };
  for (const std::string& bytes : {gzipped(two_lines), std::string(R"([{"a": "]\""}, [], 12 ])")}) {
    for (size_t length = 1; length < bytes.size(); ++length) expect_cut(bytes, length);
  }
  const std::string wide = utf16_bytes(u"\ufeff{\"🙂", false);
  for (const size_t length : {3, 5, 7, 8, 9}) expect_cut(wide, length);
  expect_cut(gzipped("[{},") + gzipped("{}]"), gzipped("[{},").size());
}

TEST(InputFormats, NoFlippedBitOfGzipChangesTheText) {
  const std::string whole = gzipped(two_lines);
  int refused = 0;
  for (size_t bit = 8; bit < 8 * whole.size(); ++bit) {
    std::string bytes = whole;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
    try {
      ASSERT_EQ(decode_in_pieces(bytes, 100), two_lines) << bit;
    } catch (const InputError&) {
      ++refused;
    }
  }
  // Nothing verifies some of the 10 header bytes, such as the timestamp and the OS.
  EXPECT_GE(refused, 8 * (whole.size() - 10));
}

TEST(InputFormats, DamageIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {gzipped(two_lines) + "{}\n", "damaged gzip file"},
      {gzipped(two_lines) + std::string(512, '\0'), "damaged gzip file"},
      {utf16_bytes(u"{}\n\xdc00{}", false), "UTF-16LE but for byte 7"},
      {utf16_bytes(u"{}\n\xd800{}", true), "UTF-16BE but for byte 7"},
      {"[\n{},\n{}\n{}]",
       "a comma is missing, or a bracket is too many on line 4 of its text, after 2 elements"},
      {"[{}, 1 2]", "a comma is missing"},
      {"[{}, \"a\"{}]", "a comma is missing"},
      {"[{}}]", "a bracket is too many"},
      {"[{}, }]", "a bracket is too many"},
      {"[{\"a\": 1, {}]", "a bracket is not closed"},
      {"[{\"a: 1},\n{\"b: 2}]", "a string is not closed on line 1"},
      {"[{},,{}]", "an element is missing"},
      {"[{}]\n{}", "something follows the array on line 2"}};
  for (const std::pair<std::string, std::string>& bad : cases)
    EXPECT_THAT([&] { decode_in_pieces(bad.first, 5); }, throws_naming<InputError>(bad.second)) << bad.first;
}

class InputEncodings : public JobOutput {
 protected:
  // Line 8 becomes a bad request whose brackets match.
  InputEncodings() { write_text(input_path, requests.insert(requests.find("6\n") + 1, "x}")); }

  std::string as_array() const {
    std::string array = "[\n";
    for (const char byte : requests) array += byte == '\n' ? ",\n" : std::string(1, byte);
    return array.replace(array.size() - 2, 1, "]");
  }
};

TEST_F(InputEncodings, AJobResumesAndRetriesInAnyOtherForm) {
  const std::string expected = uninterrupted_output();
  ASSERT_FALSE(run_until(5));
  write_text(input_path, as_array());
  ASSERT_FALSE(run_until(5));
  const Pipe pipe(gzipped(utf16_bytes(std::u16string(requests.begin(), requests.end()), true)));
  JobOptions piped = options;
  piped.inputs = {pipe.path()};
  BatchJob(piped).run(context, generator);
  EXPECT_LT(generator.added.size(), 22);
  EXPECT_EQ(read_file(options.output), expected);
  EXPECT_TRUE(BatchJob(options).finished());

  write_text(input_path, gzipped(as_array().erase(as_array().find("x}"), 1)));
  expect_refusal(options, "another input");
  options.retry_failed = true;
  generator = {};
  EXPECT_EQ(run_job().failed(), 1);
  EXPECT_EQ(generator.added.size(), 1);
}

TEST_F(InputEncodings, AFileThatIsCutShortChangesNothing) {
  const std::string whole = gzipped(requests);
  for (const bool resumes : {false, true}) {
    write_text(input_path, whole);
    if (resumes) {
      ASSERT_FALSE(run_until(12));
    }
    write_text(input_path, whole.substr(0, whole.size() - 1));
    const auto before = files();
    EXPECT_THAT([&] { run_job(); }, throws_naming<InputError>("requests.jsonl is cut short"));
    EXPECT_EQ(files(), before);
  }
}

TEST_F(InputEncodings, APipeThatIsCutShortKeepsTheResultsOfItsWholeLines) {
  const std::string expected = uninterrupted_output();
  const Pipe cut(as_array().substr(0, as_array().find("\"r11\"")));
  JobOptions piped = options;
  piped.inputs = {cut.path()};
  EXPECT_THAT([&] { BatchJob(piped).run(context, generator); }, throws_naming<Error>("after 10 elements"));
  EXPECT_EQ(record()["state"], "unfinished");
  EXPECT_FALSE(std::filesystem::exists(options.output));
  EXPECT_EQ(parse_lines(read_file(journal_path)).size(), 10);

  generator = {};
  run_job();
  EXPECT_EQ(generator.added.size(), 13);
  EXPECT_EQ(read_file(options.output), expected);
}

TEST_F(InputEncodings, ElementsPastTheLimitsFailAlone) {
  const auto nested = [](int64_t depth) {
    return fmt::format(R"({{"prompt": "x", "metadata": {}{}}})", std::string(depth - 1, '['),
                       std::string(depth - 1, ']'));
  };
  const std::vector<Json> results = run_lines(gzipped(
      fmt::format(R"([{{"id": "long", "prompt": "{}"}}, {}, {}, {}])", std::string(max_line_bytes, 'a'),
                  nested(max_request_nesting + 1), nested(100000), nested(max_request_nesting))));
  const std::string too_large = "request_too_large";
  EXPECT_THAT(outcomes(results), ElementsAre(too_large, too_large, too_large, "ok"));
  EXPECT_EQ(results[0]["custom_id"], "long");
}

}  // namespace
}  // namespace infer_dist::frontend
