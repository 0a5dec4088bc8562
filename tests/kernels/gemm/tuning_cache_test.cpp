#include <gtest/gtest.h>

#include "core/base/file.h"
#include "kernels/gemm/tuning/cache.h"
#include "tests/support/scratch_folder.h"

namespace infer_dist::kernels {
namespace {

constexpr TunedGemm first_gemm{3, 13, -2.5F};
constexpr TunedGemm second_gemm{1};

TEST(TuningCache, RemembersGemmsForTheSameSettingAlone) {
  const ScratchFolder scratch;
  TuningCache cache(scratch / "new/folder", "../H100 PCIe");
  cache.add("a", first_gemm);
  cache.save();
  EXPECT_TRUE(std::filesystem::exists(scratch / "new/folder/---H100-PCIe.txt"));
  EXPECT_EQ(TuningCache(scratch / "new/folder", "../H100 PCIe").find("a"), first_gemm);
  EXPECT_EQ(TuningCache(scratch / "new/folder", "../H100 PCIe").find("b"), std::nullopt);
  EXPECT_EQ(TuningCache(scratch / "new/folder", "H200").find("a"), std::nullopt);
}

TEST(TuningCache, KeepsWhatAnotherProcessHasSaved) {
  const ScratchFolder scratch;
  TuningCache one(scratch.path(), "gpu");
  TuningCache other(scratch.path(), "gpu");
  one.add("a", first_gemm);
  other.add("b", second_gemm);
  one.save();
  other.save();
  const TuningCache later(scratch.path(), "gpu");
  EXPECT_EQ(later.find("a"), first_gemm);
  EXPECT_EQ(later.find("b"), second_gemm);
}

TEST(TuningCache, SkipsLinesThatItCannotRead) {
  const ScratchFolder scratch;
  write_file_atomically(scratch / "gpu.txt", "\xff\xfe\n\nb one 2 3\nc 99999999999 0 0\na 3 13 -2.5\nd 1");
  const TuningCache cache(scratch.path(), "gpu");
  EXPECT_EQ(cache.find("a"), first_gemm);
  for (const char* name : {"b", "c", "d"}) EXPECT_EQ(cache.find(name), std::nullopt);
}

TEST(TuningCache, WorksInMemoryWhereItCannotWrite) {
  const ScratchFolder scratch;
  write_file_atomically(scratch / "file", "kept");
  std::filesystem::create_directory(scratch / "gpu.txt");
  for (const std::filesystem::path& folder : {scratch / "file", scratch.path(), std::filesystem::path()}) {
    TuningCache cache(folder, "gpu");
    cache.add("a", first_gemm);
    cache.save();
    EXPECT_EQ(cache.find("a"), first_gemm);
    EXPECT_EQ(TuningCache(folder, "gpu").find("a"), std::nullopt);
  }
  EXPECT_EQ(read_file(scratch / "file"), "kept");
}

}  // namespace
}  // namespace infer_dist::kernels
