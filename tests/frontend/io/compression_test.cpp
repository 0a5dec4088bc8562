#include "frontend/io/compression.h"

#include "frontend/io/line_reader.h"
#include "tests/frontend/job/job_fixture.h"
#include "tests/frontend/pipe.h"

namespace infer_dist::frontend {
namespace {

class Compressed : public testing::TestWithParam<const char*> {
 protected:
  std::string compress(std::string_view text) const {
    const File file(folder / "compressed", File::Mode::create);
    Compressor compressor(file, std::string("name.") + GetParam());
    compressor.write(text);
    compressor.finish();
    return read_file(file.path());
  }

  std::string lines_of(std::string_view bytes) const {
    write_text(folder / "input", bytes);
    LineReader reader(folder / "input");
    std::string text;
    for (; const InputLine* line = reader.peek(LineReader::wait_forever); reader.pop())
      text.append(line->text).append("\n");
    return text;
  }

  ScratchFolder folder;
  const std::string first = "{\"prompt\": \"Once upon a time\"}\n";
  const std::string second = "{\"prompt\": \"there was\"}\n";
};

TEST_P(Compressed, MembersCountAsOneFile) {
  EXPECT_EQ(lines_of(compress(first + "{\"pro") + compress("") + compress(second.substr(5))), first + second);
}

TEST_P(Compressed, NoCutLooksWhole) {
  const std::string whole = compress(first) + compress(second);
  // Fewer than 6 bytes do not identify the compression, and a cut between two members leaves a valid file.
  for (size_t size = 6; size < whole.size(); ++size) {
    if (size == compress(first).size()) continue;
    EXPECT_THROW(lines_of(whole.substr(0, size)), InputError) << size;
  }
}

TEST_P(Compressed, BytesBehindTheDataAreDamage) {
  EXPECT_THAT([&] { lines_of(compress(first) + second); }, throws_naming<InputError>("damaged"));
}

TEST_P(Compressed, ASilentPipeHoldsUpNeitherItsReaderNorItsEnd) {
  const std::string bytes = compress(first);
  Pipe pipe;
  pipe.send(bytes.substr(0, 20));
  EXPECT_EQ(LineReader(pipe.path()).peek(std::chrono::milliseconds(5)), nullptr);

  Pipe slow;
  LineReader reader(slow.path());
  for (const char byte : bytes) {
    slow.send({&byte, 1});
    reader.peek(LineReader::no_wait);
    EXPECT_FALSE(reader.at_end());
  }
  slow.end();
  ASSERT_NE(reader.peek(LineReader::wait_forever), nullptr);
  EXPECT_EQ(std::string(reader.peek(LineReader::no_wait)->text) + "\n", first);
}

INSTANTIATE_TEST_SUITE_P(Each, Compressed, testing::Values("gz", "zst", "xz", "bz2"),
                         [](const auto& each) { return std::string(each.param); });

}  // namespace
}  // namespace infer_dist::frontend
