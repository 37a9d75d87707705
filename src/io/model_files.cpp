#include "io/model_files.h"

#include "core/error.h"
#include "io/foreign_file.h"

namespace opdiff::io {

Bytes ModelFiles::open(const std::string& path) {
  if (opened_.contains(path)) return opened_.at(path);
  if (carried_) throw InputError("the capture lacks {}", path);
  const Bytes bytes = map_file(path);
  refuse_stand_in(path, bytes);
  return opened_.emplace(path, bytes).first->second;
}

}  // namespace opdiff::io
