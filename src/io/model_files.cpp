#include "io/model_files.h"

#include "core/error.h"

namespace opdiff::io {

Bytes ModelFiles::open(const std::string& path) {
  if (opened_.contains(path)) return opened_.at(path);
  if (carried_) throw InputError("the capture lacks {}", path);
  return opened_.emplace(path, map_file(path)).first->second;
}

}  // namespace opdiff::io
