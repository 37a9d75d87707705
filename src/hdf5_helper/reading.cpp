#include "hdf5_helper/reading.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "hdf5_helper/library.h"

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
    const Hdf5Handle candidate = hdf5_type(dtype);
    if (H5Tget_class(candidate) != kind || H5Tget_size(candidate) != H5Tget_size(type)) continue;
    if (kind == H5T_FLOAT ? H5Tget_ebias(candidate) == H5Tget_ebias(type)
                          : H5Tget_sign(candidate) == H5Tget_sign(type))
      return dtype;
  }
  return std::nullopt;
}

Hdf5Handle wanted_type(DType dtype, hid_t stored) {
  return dtype == DType::boolean ? Hdf5Handle(H5Tcopy(stored)) : hdf5_type(dtype);
}

Shape shape_of_dataset(hid_t dataset) {
  const Hdf5Handle space(H5Dget_space(dataset));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> sizes(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
  return {sizes.begin(), sizes.end()};
}

void read_whole(hid_t dataset, hid_t type, void* to) {
  if (H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to) >= 0) return;
  const std::string cause = hdf5_failure();
  throw InputError("{}", cause.find("plugin") == std::string::npos
                             ? cause
                             : "its compression needs a plugin; save it with gzip or with none");
}

Texts texts_of(hid_t dataset, hid_t type, size_t file_size) {
  const auto count = static_cast<size_t>(checked_bytes(shape_of_dataset(dataset), DType::u8));
  if (count > file_size) throw InputError("it claims more texts than the file has bytes");
  std::vector<char*> pointers(count);
  if (count > 0) read_whole(dataset, type, static_cast<void*>(pointers.data()));
  Texts texts;
  for (char* text : pointers) {
    texts.emplace_back(text == nullptr ? "" : text);
    H5free_memory(text);
  }
  return texts;
}

void describe_dataset(hid_t dataset, size_t file_size, nlohmann::json& entry) {
  const Hdf5Handle layout(H5Dget_create_plist(dataset));
  if (H5Pget_external_count(layout) > 0 || H5Pget_layout(layout) == H5D_VIRTUAL)
    throw InputError("it keeps its data in another file, outside this one");
  const Hdf5Handle stored(H5Dget_type(dataset));
  if (H5Tis_variable_str(stored) > 0) entry["texts"] = texts_of(dataset, stored, file_size);
  const std::optional<DType> dtype = dtype_of_hdf5(stored);
  if (!dtype) return;
  const Shape shape = shape_of_dataset(dataset);
  const auto size = static_cast<size_t>(checked_bytes(shape, *dtype));
  entry["dtype"] = static_cast<int>(*dtype);
  entry["shape"] = shape;
  const haddr_t offset = size == 0 ? 0 : H5Dget_offset(dataset);
  if (offset <= file_size && size <= file_size - offset &&
      H5Tequal(stored, wanted_type(*dtype, stored)) > 0 && H5Dget_storage_size(dataset) == size)
    entry["offset"] = offset;
}

}  // namespace

// Only what this lists is ever opened, so no soft link is followed to another file.
Message list_hdf5(const std::string& path, size_t file_size) {
  const Hdf5Handle file(open_to_read(path));
  using Links = std::vector<std::pair<std::string, H5L_type_t>>;
  Links links;
  const auto add = [](hid_t, const char* name, const H5L_info_t* link, void* found) {
    static_cast<Links*>(found)->emplace_back(name, link->type);
    return herr_t{0};
  };
  if (H5Lvisit(file, H5_INDEX_CRT_ORDER, H5_ITER_INC, add, &links) < 0)
    throw InputError("cannot read {} as HDF5: {}", path, hdf5_failure());
  for (const auto& [name, type] : links) {
    if (type != H5L_TYPE_HARD && type != H5L_TYPE_SOFT)
      throw InputError("\"{}\" in {} is a link to another file, outside this one", name, path);
  }
  nlohmann::json entries = nlohmann::json::array();
  for (const auto& [name, type] : links) {
    if (type == H5L_TYPE_SOFT) continue;
    const Hdf5Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT));
    if (object < 0) throw InputError("cannot read \"{}\" in {}: {}", name, path, hdf5_failure());
    if (H5Iget_type(object) != H5I_DATASET) continue;
    nlohmann::json entry{{"name", name}};
    try {
      describe_dataset(object, file_size, entry);
    } catch (const InputError& error) {
      entry["problem"] = error.what();
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

void unpack_hdf5(const std::string& path, const Texts& datasets, int into) {
  FILE* out = fdopen(into, "w");
  if (out == nullptr) throw InputError("there is nowhere to unpack {}", path);
  const Hdf5Handle file(open_to_read(path));
  for (const std::string& name : datasets) {
    const Hdf5Handle dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
    const Hdf5Handle stored(H5Dget_type(dataset));
    const std::optional<DType> dtype = dtype_of_hdf5(stored);
    if (!dtype) throw InputError("{} changed while it was read", path);
    const int64_t size = checked_bytes(shape_of_dataset(dataset), *dtype);
    std::string data(ceil_div(size, unpacked_alignment) * unpacked_alignment, '\0');
    try {
      if (size > 0) read_whole(dataset, wanted_type(*dtype, stored), data.data());
    } catch (const InputError& error) {
      throw InputError("cannot read \"{}\" in {}: {}", name, path, error.what());
    }
    std::fwrite(data.data(), 1, data.size(), out);
  }
  // The library checks that all has arrived.
  std::fclose(out);
}

}  // namespace opdiff::io
