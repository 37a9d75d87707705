#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "io/hdf5_library.h"

namespace opdiff::io {
namespace {

hid_t open_to_read(const std::string& path) {
  set_up_hdf5();
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  if (file < 0) throw InputError("cannot read {} as HDF5: {}", path, hdf5_failure());
  return file;
}

std::optional<DType> dtype_of_hdf5(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_ENUM && H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2)
    return DType::boolean;
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return std::nullopt;
  for (auto dtype = DType::i8; dtype <= DType::f64;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    const Hdf5Handle ours = hdf5_type(dtype);
    if (H5Tget_class(ours) != kind || H5Tget_size(ours) != H5Tget_size(type)) continue;
    if (kind == H5T_FLOAT ? H5Tget_ebias(ours) == H5Tget_ebias(type)
                          : H5Tget_sign(ours) == H5Tget_sign(type))
      return dtype;
  }
  return std::nullopt;
}

Shape shape_of_dataset(hid_t dataset) {
  const Hdf5Handle space(H5Dget_space(dataset));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  return {sizes.begin(), sizes.end()};
}

}  // namespace

Hdf5Reader::Hdf5Reader(std::string path, int64_t most_bytes)
    : path_(std::move(path)),
      most_bytes_(most_bytes),
      bytes_(map_file(path_)),
      file_(open_to_read(path_)) {
  list_links();
}

// Only what this lists is ever opened, so no soft link is followed to another file.
void Hdf5Reader::list_links() {
  using Links = std::vector<std::pair<std::string, H5L_type_t>>;
  Links links;
  const auto add = [](hid_t, const char* name, const H5L_info_t* link, void* found) {
    static_cast<Links*>(found)->emplace_back(name, link->type);
    return herr_t{0};
  };
  if (H5Lvisit(file_, H5_INDEX_CRT_ORDER, H5_ITER_INC, add, &links) < 0)
    throw InputError("cannot read {} as HDF5: {}", path_, hdf5_failure());
  for (const auto& [name, type] : links) {
    if (type == H5L_TYPE_SOFT) continue;
    if (type != H5L_TYPE_HARD)
      throw InputError("\"{}\" in {} is a link to another file, outside this one", name, path_);
    const Hdf5Handle object(H5Oopen(file_, name.c_str(), H5P_DEFAULT));
    if (object < 0) throw InputError("cannot read \"{}\" in {}: {}", name, path_, hdf5_failure());
    if (H5Iget_type(object) == H5I_DATASET) datasets_.push_back(name);
  }
  index_.insert(datasets_.begin(), datasets_.end());
}

Texts Hdf5Reader::datasets(const std::string& group) const {
  const std::string prefix = group.empty() ? "" : group + '/';
  Texts found;
  for (const std::string& name : datasets_) {
    if (name.starts_with(prefix)) found.push_back(name.substr(prefix.size()));
  }
  return found;
}

bool Hdf5Reader::has(const std::string& dataset) const { return index_.contains(dataset); }

Hdf5Handle Hdf5Reader::open(const std::string& dataset) const {
  if (!has(dataset)) throw InputError("{} lacks \"{}\"", path_, dataset);
  Hdf5Handle handle(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT));
  const Hdf5Handle layout(H5Dget_create_plist(handle));
  if (H5Pget_external_count(layout) > 0 || H5Pget_layout(layout) == H5D_VIRTUAL)
    throw InputError("\"{}\" in {} keeps its data in another file, outside this one", dataset,
                     path_);
  return Hdf5Handle(handle.release());
}

void Hdf5Reader::reserve(const std::string& dataset, int64_t bytes) const {
  if (bytes <= most_bytes_) return;
  throw LimitError("\"{}\" in {} unpacks to more than {} of memory, which is --max-memory", dataset,
                   path_, byte_count(most_bytes_));
}

bool Hdf5Reader::holds_numbers(const std::string& dataset) const {
  return dtype_of_hdf5(Hdf5Handle(H5Dget_type(open(dataset)))).has_value();
}

Array Hdf5Reader::array(const std::string& dataset) const {
  const Hdf5Handle handle = open(dataset);
  const Hdf5Handle stored(H5Dget_type(handle));
  const std::optional<DType> dtype = dtype_of_hdf5(stored);
  if (!dtype) throw InputError("\"{}\" in {} holds no numbers", dataset, path_);
  const Shape shape = shape_of_dataset(handle);
  const auto size = static_cast<size_t>(checked_bytes(shape, *dtype));
  const Hdf5Handle wanted =
      *dtype == DType::boolean ? Hdf5Handle(H5Tcopy(stored)) : hdf5_type(*dtype);
  const haddr_t offset = H5Dget_offset(handle);
  if (offset <= bytes_.size && size <= bytes_.size - offset && H5Tequal(stored, wanted) > 0 &&
      H5Dget_storage_size(handle) == size) {
    return adopt_array(*dtype, shape, bytes_.from(offset));
  }
  reserve(dataset, static_cast<int64_t>(size));
  std::string data(size, '\0');
  if (size > 0 && H5Dread(handle, wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, data.data()) < 0) {
    const std::string cause = hdf5_failure();
    throw InputError("cannot read \"{}\" in {}: {}", dataset, path_,
                     cause.find("plugin") == std::string::npos
                         ? cause
                         : "its compression needs a plugin; save it with gzip or with none");
  }
  return adopt_array(*dtype, shape, own_bytes(std::move(data)).data);
}

Texts Hdf5Reader::texts(const std::string& dataset) const {
  const Hdf5Handle handle = open(dataset);
  const Hdf5Handle type(H5Dget_type(handle));
  if (H5Tis_variable_str(type) <= 0) throw InputError("\"{}\" in {} holds no text", dataset, path_);
  const Shape shape = shape_of_dataset(handle);
  reserve(dataset, checked_bytes(shape, DType::i64));
  std::vector<char*> pointers(element_count(shape));
  if (pointers.empty()) return {};
  void* buffer = static_cast<void*>(pointers.data());
  if (H5Dread(handle, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer) < 0)
    throw InputError("cannot read \"{}\" in {}: {}", dataset, path_, hdf5_failure());
  Texts texts;
  for (char* text : pointers) {
    texts.emplace_back(text == nullptr ? "" : text);
    H5free_memory(text);
  }
  return texts;
}

}  // namespace opdiff::io
