#include "core/error.h"
#include "io/hdf5/library.h"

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

Hdf5Writer::Hdf5Writer(const std::string& path, std::string label)
    : label_(std::move(label)), file_(create_file(path, label_)) {}

void Hdf5Writer::check(bool sound) const {
  if (!sound) throw InputError("cannot write {}: {}", label_, hdf5_failure());
}

bool Hdf5Writer::has(const std::string& dataset) const {
  return H5Lexists(file_, dataset.c_str(), H5P_DEFAULT) > 0;
}

void Hdf5Writer::write(const std::string& dataset, int64_t type, const Shape& shape,
                       const void* data) {
  for (size_t end = dataset.find('/'); end != std::string::npos; end = dataset.find('/', end + 1)) {
    const std::string group = dataset.substr(0, end);
    if (has(group)) continue;
    const Hdf5Handle properties = creation_properties(H5P_GROUP_CREATE);
    const Hdf5Handle made(H5Gcreate2(file_, group.c_str(), H5P_DEFAULT, properties, H5P_DEFAULT));
    check(made >= 0);
  }
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  const Hdf5Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
  check(space >= 0);
  const Hdf5Handle properties = creation_properties(H5P_DATASET_CREATE);
  Hdf5Handle made(
      H5Dcreate2(file_, dataset.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT));
  check(made >= 0);
  if (element_count(shape) > 0) check(H5Dwrite(made, type, space, space, H5P_DEFAULT, data) >= 0);
  check(H5Dclose(made.release()) >= 0);
}

void Hdf5Writer::write(const std::string& dataset, const Array& array) {
  write(dataset, hdf5_type(array.dtype), array.shape, array.data.get());
}

void Hdf5Writer::write(const std::string& dataset, const Texts& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  write(dataset, hdf5_text_type(), {std::ssize(texts)}, static_cast<const void*>(pointers.data()));
}

void Hdf5Writer::write(const std::string& dataset, const std::string& text) {
  const char* pointer = text.c_str();
  write(dataset, hdf5_text_type(), {}, static_cast<const void*>(&pointer));
}

void Hdf5Writer::close() { check(H5Fclose(file_.release()) >= 0); }

}  // namespace opdiff::io
