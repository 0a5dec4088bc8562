#include "frontend/io/text_file.h"

#include "core/base/error.h"

namespace infer_dist::frontend {

TextFile::TextFile(const std::filesystem::path& path, const std::string& name)
    : name_(name), file_(path, File::Mode::read), bytes_(file_.descriptor(), false, name) {}

std::string_view TextFile::read() {
  for (text_.clear(); text_.empty() && !ended_;) {
    const std::string_view bytes = bytes_.read(ByteStream::wait_forever).value();
    ended_ = bytes.empty();
    try {
      decoder_.decode(bytes, ended_, text_);
    } catch (const InputError& error) {
      throw InputError("{} {}", name_, error.what());
    }
  }
  return text_;
}

}  // namespace infer_dist::frontend
