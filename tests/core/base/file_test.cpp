#include "core/base/file.h"

#include <fcntl.h>

#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"

namespace infer_dist {
namespace {

TEST(FileTest, UpdateKeepsAndCreateEmpties) {
  const ScratchFolder folder;
  File(folder / "a", File::Mode::update).write_at(0, "abcdef", 6);
  const File file(folder / "a", File::Mode::update);
  file.write_at(2, "XY", 2);
  file.truncate(5);
  std::string middle(3, ' ');
  file.read_at(1, middle.data(), 3);
  EXPECT_EQ(middle, "bXY");
  EXPECT_EQ(read_file(folder / "a"), "abXYe");
  EXPECT_EQ(File(folder / "a", File::Mode::create).size(), 0);
}

TEST(FileTest, FailuresNameThePathAndTheReason) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { read_file(folder / "absent"); }, throws_naming<InputError>("absent", "No such file"));
  EXPECT_THAT([&] { read_file(folder.path()); }, throws_naming<InputError>(folder.path(), "Is a directory"));
  write_file_atomically(folder / "short", "abc");
  const File file(folder / "short", File::Mode::read);
  std::string bytes(4, ' ');
  EXPECT_THAT([&] { file.read_at(0, bytes.data(), 4); },
              throws_naming<InputError>("short ends before byte 4"));
  EXPECT_THAT([&] { file.write_at(0, "x", 1); }, throws_naming("cannot write", "short"));
  EXPECT_THAT([&] { file.truncate(0); }, throws_naming("cannot resize", "short"));
}

TEST(FileTest, TheDescriptorMovesAndIsClosedByItsLastOwner) {
  const ScratchFolder folder;
  auto first = std::make_unique<File>(folder / "a", File::Mode::create);
  const int descriptor = first->descriptor();
  auto second = std::make_unique<File>(std::move(*first));
  first.reset();
  EXPECT_EQ(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
  second.reset();
  EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
}

TEST(FileTest, AnAtomicWriteReplacesTheFileAndLeavesNothingElse) {
  const ScratchFolder folder;
  write_file_atomically(folder / "a", "old");
  const File reader(folder / "a", File::Mode::read);
  const std::string contents = std::string(200000, '\0') + "end";
  write_file_atomically(folder / "a", contents);
  EXPECT_EQ(read_file(folder / "a"), contents);
  EXPECT_EQ(reader.size(), 3);

  std::filesystem::create_directory(folder / "taken");
  EXPECT_THAT([&] { write_file_atomically(folder / "taken", "x"); }, throws_naming("cannot rename", "taken"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

}  // namespace
}  // namespace infer_dist
