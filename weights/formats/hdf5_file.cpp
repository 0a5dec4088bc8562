#include "weights/formats/hdf5_file.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <type_traits>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "core/base/scalar.h"
#include "weights/formats/documents.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {

static_assert(std::is_same_v<hid_t, int64_t>);

namespace {

// HDF5 has global state, and many builds of it are not thread-safe.
std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex);
  // HDF5's atexit handler complains or crashes after a damaged file or a full disk. It is not needed, since
  // every handle is closed here.
  [[maybe_unused]] static const herr_t clean_up_is_off = H5dont_atexit();
  // Stops HDF5 from printing errors, which is a per-thread setting. If this fails, they are merely printed
  // twice.
  static_cast<void>(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  return lock;
}

// The innermost cause on HDF5's error stack.
std::string hdf5_reason() {
  std::string reason;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  if (H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason) < 0 || reason.empty()) return "HDF5 failed";
  // For a failed system call, keep only errno's text. HDF5 adds the buffer's address and the time of day.
  constexpr std::string_view marker = "error message = '";
  if (const size_t start = reason.find(marker); start != std::string::npos) {
    reason.erase(0, start + marker.size());
    return reason.substr(0, reason.find('\''));
  }
  return fmt::format("it is damaged or incomplete; HDF5 reports {}", quote(reason));
}

}  // namespace

Hdf5Handle::Hdf5Handle(Hdf5Handle&& other) noexcept : id_(other.release()) {}

Hdf5Handle& Hdf5Handle::operator=(Hdf5Handle&& other) noexcept {
  std::swap(id_, other.id_);
  return *this;
}

Hdf5Handle::~Hdf5Handle() {
  if (id_ < 0) return;
  const auto lock = lock_hdf5();
  static_cast<void>(H5Idec_ref(id_));
}

int64_t Hdf5Handle::release() { return std::exchange(id_, -1); }

Hdf5Object::Hdf5Object(std::string description, bool writing)
    : description_(std::move(description)), writing_(writing) {}

int64_t Hdf5Object::check(int64_t result) const {
  if (result < 0) fail(hdf5_reason());
  return result;
}

void Hdf5Object::fail(std::string_view reason) const {
  if (writing_) throw Error("cannot write {}: {}", description_, reason);
  throw InputError("{}: {}", description_, reason);
}

Hdf5Handle Hdf5Object::make_type(DType type) const {
  if (type == DType::boolean) {  // as h5py stores it
    Hdf5Handle truth = own(H5Tenum_create(H5T_STD_I8LE));
    for (const auto& [name, value] : {std::pair<const char*, int8_t>("FALSE", 0), {"TRUE", 1}})
      check(H5Tenum_insert(truth.id(), name, &value));
    return truth;
  }
  if (is_integer(type)) {
    const std::array unsigned_types = {H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
    Hdf5Handle integer = own(H5Tcopy(unsigned_types.at(std::countr_zero<uint64_t>(size_of(type)))));
    if (wrap_integer(-1, type) < 0 && type != DType::uint64) check(H5Tset_sign(integer.id(), H5T_SGN_2));
    return integer;
  }
  Hdf5Handle real = own(H5Tcopy(H5T_IEEE_F32LE));
  if (type == DType::float32) return real;
  // HDF5 1.10 has no names for the 16-bit floats, but can describe them, and h5py understands the
  // description.
  const size_t exponent_bits = type == DType::float16 ? 5 : 8;
  const size_t fraction_bits = 15 - exponent_bits;
  check(H5Tset_fields(real.id(), /*sign*/ 15, fraction_bits, exponent_bits, 0, fraction_bits));
  check(H5Tset_size(real.id(), 2));
  check(H5Tset_ebias(real.id(), (1U << (exponent_bits - 1)) - 1));
  return real;
}

Hdf5Handle Hdf5Object::make_space(std::span<const int64_t> shape) const {
  if (shape.empty()) return own(H5Screate(H5S_SCALAR));
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return own(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

void Hdf5Object::write_attribute(const char* name, int64_t type, const Hdf5Handle& space, const void* data) {
  const Hdf5Handle attribute =
      own(H5Acreate2(handle_.id(), name, type, space.id(), H5P_DEFAULT, H5P_DEFAULT));
  if (data != nullptr) check(H5Awrite(attribute.id(), type, data));
}

void Hdf5Object::set_attribute(const char* name, std::string_view value) {
  const auto lock = lock_hdf5();
  const Hdf5Handle type = own(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type.id(), value.size() + 1));
  write_attribute(name, type.id(), make_space({}), std::string(value).c_str());
}

void Hdf5Object::set_attribute(const char* name, int64_t value) {
  const auto lock = lock_hdf5();
  write_attribute(name, H5T_STD_I64LE, make_space({}), &value);
}

void Hdf5Object::set_attribute(const char* name, std::span<const int64_t> values) {
  const auto lock = lock_hdf5();
  const int64_t count = std::ssize(values);
  write_attribute(name, H5T_STD_I64LE, make_space({&count, 1}), count == 0 ? nullptr : values.data());
}

bool Hdf5Object::has_attribute(const char* name) const {
  const auto lock = lock_hdf5();
  return check(H5Aexists(handle_.id(), name)) > 0;
}

Hdf5Handle Hdf5Object::open_single_attribute(const char* name) const {
  Hdf5Handle attribute = own(H5Aopen(handle_.id(), name, H5P_DEFAULT));
  const Hdf5Handle space = own(H5Aget_space(attribute.id()));
  if (check(H5Sget_simple_extent_npoints(space.id())) != 1) fail(fmt::format("{} is not one value", name));
  return attribute;
}

std::string Hdf5Object::text_attribute(const char* name) const {
  const auto lock = lock_hdf5();
  const Hdf5Handle attribute = open_single_attribute(name);
  const Hdf5Handle type = own(H5Aget_type(attribute.id()));
  constexpr size_t max_length = 1024;
  const size_t length = H5Tget_size(type.id());
  if (H5Tget_class(type.id()) != H5T_STRING || H5Tis_variable_str(type.id()) != 0 || length > max_length) {
    fail(fmt::format("{} is not a short string of fixed length", name));
  }
  std::string text(length, '\0');
  check(H5Aread(attribute.id(), type.id(), text.data()));
  return text.substr(0, text.find('\0'));
}

int64_t Hdf5Object::integer_attribute(const char* name) const {
  const auto lock = lock_hdf5();
  int64_t value = 0;
  check(H5Aread(open_single_attribute(name).id(), H5T_STD_I64LE, &value));
  return value;
}

Hdf5Dataset::Hdf5Dataset(const Hdf5Object& file, const std::string& name, DType type)
    : Hdf5Object(fmt::format("{}, dataset {}", file.description_, quote(name)), file.writing_),
      type_(make_type(type)) {}

std::vector<int64_t> Hdf5Dataset::shape() const {
  const auto lock = lock_hdf5();
  const Hdf5Handle space = own(H5Dget_space(handle_.id()));
  std::vector<hsize_t> sizes(check(H5Sget_simple_extent_ndims(space.id())));
  check(H5Sget_simple_extent_dims(space.id(), sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

void Hdf5Dataset::require_shape(const std::vector<int64_t>& expected) const {
  const std::vector<int64_t> actual = shape();
  if (actual == expected) return;
  fail(fmt::format("it has shape {}, and the index calls for {}", describe_shape(actual),
                   describe_shape(expected)));
}

std::optional<int64_t> Hdf5Dataset::offset() const {
  const auto lock = lock_hdf5();
  const Hdf5Handle stored_type = own(H5Dget_type(handle_.id()));
  if (check(H5Tequal(stored_type.id(), type_.id())) == 0) return std::nullopt;
  constexpr haddr_t max_address = haddr_t{1}
                                  << 62;  // chunked and compact layouts give HADDR_UNDEF, which is larger
  const haddr_t address = H5Dget_offset(handle_.id());
  if (address > max_address) return std::nullopt;
  return static_cast<int64_t>(address);
}

void Hdf5Dataset::read(Range rows, void* destination) const {
  if (rows.empty()) return;
  const auto lock = lock_hdf5();
  std::vector<int64_t> block = shape();
  block.at(0) = rows.size();
  const std::vector<hsize_t> count(block.begin(), block.end());
  std::vector<hsize_t> start(block.size());
  start.at(0) = rows.begin;
  const Hdf5Handle stored = own(H5Dget_space(handle_.id()));
  check(H5Sselect_hyperslab(stored.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
  check(H5Dread(handle_.id(), type_.id(), make_space(block).id(), stored.id(), H5P_DEFAULT, destination));
}

void Hdf5Dataset::read_all(void* destination) const {
  const auto lock = lock_hdf5();
  const Hdf5Handle space = own(H5Dget_space(handle_.id()));
  if (H5Sget_simple_extent_type(space.id()) == H5S_NULL) fail("it has no data");
  check(H5Dread(handle_.id(), type_.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, destination));
}

void Hdf5Dataset::write(const void* source) {
  const auto lock = lock_hdf5();
  check(H5Dwrite(handle_.id(), type_.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, source));
}

Hdf5Handle Hdf5File::access_properties() const {
  Hdf5Handle properties = own(H5Pcreate(H5P_FILE_ACCESS));
  // Locks fail on many cluster file systems, and a finished checkpoint is never written again.
  check(H5Pset_file_locking(properties.id(), /*use_file_locking=*/false, /*ignore_when_disabled=*/true));
  return properties;
}

Hdf5File Hdf5File::open(const std::filesystem::path& path) {
  require_regular_file(path);
  const auto lock = lock_hdf5();
  Hdf5File file(path.string(), /*writing=*/false);
  file.handle_ = file.own(H5Fopen(path.c_str(), H5F_ACC_RDONLY, file.access_properties().id()));
  return file;
}

Hdf5File Hdf5File::create(const std::filesystem::path& path, int64_t metadata_bytes) {
  const auto lock = lock_hdf5();
  Hdf5File file(path.string(), /*writing=*/true);
  const Hdf5Handle access = file.access_properties();
  // In the file format of HDF5 1.8, all metadata have checksums.
  file.check(H5Pset_libver_bounds(access.id(), H5F_LIBVER_V18, H5F_LIBVER_V18));
  // With a sieve buffer, small writes would wait until their dataset closes, where a failure cannot be
  // reported.
  file.check(H5Pset_sieve_buf_size(access.id(), 0));
  file.check(H5Pset_meta_block_size(access.id(), metadata_bytes));
  file.check(H5Pset_alignment(access.id(), /*threshold=*/256 << 10, /*alignment=*/4096));
  const Hdf5Handle creation = file.own(H5Pcreate(H5P_FILE_CREATE));
  file.check(H5Pset_obj_track_times(creation.id(), false));
  file.handle_ = file.own(H5Fcreate(path.c_str(), H5F_ACC_EXCL, creation.id(), access.id()));
  return file;
}

std::vector<std::string> Hdf5File::dataset_names() const {
  const auto lock = lock_hdf5();
  std::vector<std::string> paths;
  const auto collect = [](hid_t, const char* path, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(path);
    return 0;
  };
  check(H5Lvisit(handle_.id(), H5_INDEX_NAME, H5_ITER_INC, collect, &paths));
  std::erase_if(paths, [&](const std::string& path) {
    return H5Iget_type(own(H5Oopen(handle_.id(), path.c_str(), H5P_DEFAULT)).id()) != H5I_DATASET;
  });
  return paths;
}

DType Hdf5File::dtype_of(const std::string& name) const {
  const auto lock = lock_hdf5();
  const Hdf5Handle dataset = own(H5Dopen2(handle_.id(), name.c_str(), H5P_DEFAULT));
  const Hdf5Handle stored = own(H5Tcopy(own(H5Dget_type(dataset.id())).id()));
  const H5T_class_t kind = H5Tget_class(stored.id());
  if (kind == H5T_INTEGER || kind == H5T_FLOAT) check(H5Tset_order(stored.id(), H5T_ORDER_LE));
  for (const DType dtype : tensor_dtypes) {
    if (check(H5Tequal(stored.id(), make_type(dtype).id())) > 0) return dtype;
  }
  fail(fmt::format("dataset {} is {}", quote(name),
                   kind == H5T_FLOAT && H5Tget_size(stored.id()) == 8
                       ? "float64, which is not supported: save it as float32"
                       : "not of a float type, an integer type or bool"));
}

Hdf5Dataset Hdf5File::open_dataset(const std::string& name, DType type) const {
  const auto lock = lock_hdf5();
  Hdf5Dataset dataset(*this, name, type);
  const Hdf5Handle access = own(H5Pcreate(H5P_DATASET_ACCESS));
  // Make the chunk cache large enough for one of h5repack's chunks. A chunk that does not fit is decompressed
  // again for every read.
  check(
      H5Pset_chunk_cache(access.id(), H5D_CHUNK_CACHE_NSLOTS_DEFAULT, 32 << 20, H5D_CHUNK_CACHE_W0_DEFAULT));
  dataset.handle_ = dataset.own(H5Dopen2(handle_.id(), name.c_str(), access.id()));
  return dataset;
}

Hdf5Dataset Hdf5File::create_dataset(const std::string& name, DType type, std::span<const int64_t> shape) {
  const auto lock = lock_hdf5();
  Hdf5Dataset dataset(*this, name, type);
  // Groups that HDF5 creates implicitly hold a timestamp, which would make two conversions of one model
  // differ.
  const Hdf5Handle group_creation = own(H5Pcreate(H5P_GROUP_CREATE));
  check(H5Pset_obj_track_times(group_creation.id(), false));
  for (size_t slash = name.find('/', 1); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    const std::string group = name.substr(0, slash);
    const htri_t exists = H5Lexists(handle_.id(), group.c_str(), H5P_DEFAULT);
    check(exists);
    if (exists == 0)
      own(H5Gcreate2(handle_.id(), group.c_str(), H5P_DEFAULT, group_creation.id(), H5P_DEFAULT));
  }
  const Hdf5Handle creation = own(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_alloc_time(creation.id(), H5D_ALLOC_TIME_EARLY));
  check(H5Pset_fill_time(creation.id(), H5D_FILL_TIME_NEVER));
  check(H5Pset_obj_track_times(creation.id(), false));
  dataset.handle_ = dataset.own(H5Dcreate2(handle_.id(), name.c_str(), dataset.type_.id(),
                                           make_space(shape).id(), H5P_DEFAULT, creation.id(), H5P_DEFAULT));
  return dataset;
}

void Hdf5File::close() {
  const auto lock = lock_hdf5();
  check(H5Fclose(handle_.release()));
}

std::string escape_hdf5_name(std::string_view name) {
  if (name.empty()) return "%";
  if (name == ".") return "%2E";
  std::string escaped;
  for (const unsigned char character : name) {
    if (character == '/' || character == '%' || character == '\0') {
      escaped += fmt::format("%{:02X}", character);
    } else {
      escaped += static_cast<char>(character);
    }
  }
  return escaped;
}

std::string hdf5_version() {
  const auto lock = lock_hdf5();
  unsigned major = 0, minor = 0, release = 0;
  if (H5get_libversion(&major, &minor, &release) < 0) throw Error("HDF5 gives no version");
  return fmt::format("{}.{}.{}", major, minor, release);
}

}  // namespace infer_dist::weights
