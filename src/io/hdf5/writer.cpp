#include <fcntl.h>

#include <cstring>

#include "core/error.h"
#include "io/hdf5/hdf5.h"
#include "io/hdf5/helper.h"

namespace opdiff::io {

Hdf5Writer::Hdf5Writer(const std::string& path, std::string label)
    : label_(std::move(label)),
      helper_(std::make_unique<Hdf5Helper>(
          fmt::format("cannot write {}: the HDF5 library failed", label_))) {
  helper_->ask({{"do", "create"}, {"path", path}, {"label", label_}});
  file_ = Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (file_ < 0) refuse();
}

Hdf5Writer::~Hdf5Writer() = default;

void Hdf5Writer::refuse() const {
  throw InputError("cannot write {}: {}", label_, std::strerror(errno));
}

// The helper only makes room, so that no tensor is copied on its way to the disk.
void Hdf5Writer::write(const std::string& dataset, const Array& array) {
  const int64_t offset = helper_->ask(
      {{"do", "reserve"}, {"name", dataset}, {"dtype", array.dtype}, {"shape", array.shape}});
  const int64_t size = array.bytes();
  for (int64_t done = 0; done < size;) {
    const ssize_t written = pwrite(file_, array.data.get() + done, size - done, offset + done);
    if (written < 0 && errno != EINTR) refuse();
    if (written > 0) done += written;
  }
  datasets_.insert(dataset);
}

void Hdf5Writer::write(const std::string& dataset, const Texts& texts) {
  helper_->ask(
      {{"do", "write"}, {"name", dataset}, {"texts", texts}, {"shape", Shape{std::ssize(texts)}}});
  datasets_.insert(dataset);
}

void Hdf5Writer::write(const std::string& dataset, const std::string& text) {
  helper_->ask({{"do", "write"}, {"name", dataset}, {"texts", Texts{text}}, {"shape", Shape()}});
  datasets_.insert(dataset);
}

void Hdf5Writer::close() {
  if (::close(file_.release()) != 0) refuse();
  helper_->ask({{"do", "close"}});
}

}  // namespace opdiff::io
