#include "hdf5_helper/writing.h"

#include "core/error.h"

namespace opdiff::io {
namespace {

// With no times, the same run writes the same bytes.
Hdf5Handle creation_properties(hid_t kind) {
  const hid_t properties = H5Pcreate(kind);
  H5Pset_obj_track_times(properties, false);
  if (kind != H5P_DATASET_CREATE)
    H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
  return Hdf5Handle(properties);
}

hid_t create_file(const std::string& path, const std::string& label) {
  set_up_hdf5();
  const Hdf5Handle properties = creation_properties(H5P_FILE_CREATE);
  const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_EXCL, properties, H5P_DEFAULT);
  if (file < 0) throw InputError("cannot write {}: {}", label, hdf5_failure());
  return file;
}

}  // namespace

Hdf5File::Hdf5File(const std::string& path, std::string label)
    : label_(std::move(label)), file_(create_file(path, label_)) {}

void Hdf5File::check(bool sound) const {
  if (!sound) throw InputError("cannot write {}: {}", label_, hdf5_failure());
}

hid_t Hdf5File::create(const std::string& name, hid_t type, const Shape& shape, hid_t properties) {
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    const std::string group = name.substr(0, end);
    if (H5Lexists(file_, group.c_str(), H5P_DEFAULT) > 0) continue;
    const Hdf5Handle ordered = creation_properties(H5P_GROUP_CREATE);
    const Hdf5Handle made(H5Gcreate2(file_, group.c_str(), H5P_DEFAULT, ordered, H5P_DEFAULT));
    check(made >= 0);
  }
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  const Hdf5Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  check(space >= 0);
  const hid_t made =
      H5Dcreate2(file_, name.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT);
  check(made >= 0);
  return made;
}

int64_t Hdf5File::reserve(const std::string& name, DType dtype, const Shape& shape) {
  const bool is_empty = element_count(shape) == 0;
  const Hdf5Handle properties = creation_properties(H5P_DATASET_CREATE);
  if (!is_empty) H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
  Hdf5Handle made(create(name, hdf5_type(dtype), shape, properties));
  const haddr_t offset = is_empty ? 0 : H5Dget_offset(made);
  check(offset != HADDR_UNDEF && H5Dclose(made.release()) >= 0);
  return static_cast<int64_t>(offset);
}

void Hdf5File::write(const std::string& name, const Texts& texts, const Shape& shape) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  const Hdf5Handle type = hdf5_text_type();
  Hdf5Handle made(create(name, type, shape, creation_properties(H5P_DATASET_CREATE)));
  if (!texts.empty())
    check(H5Dwrite(made, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                   static_cast<const void*>(pointers.data())) >= 0);
  check(H5Dclose(made.release()) >= 0);
}

void Hdf5File::close() { check(H5Fclose(file_.release()) >= 0); }

}  // namespace opdiff::io
