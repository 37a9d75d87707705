#pragma once

// Files that people give by mistake. They are told by their bytes, and never loaded.

#include <string>

#include "io/mapped_file.h"

namespace opdiff::io {

// Each throws InputError, which says what the file is and what to do instead, if it knows.

// It could stand for any file: a Git LFS pointer, or the page that a download gave instead.
void refuse_stand_in(const std::string& path, const Bytes& bytes);
void refuse_foreign_model(const std::string& path, const Bytes& bytes);
void refuse_foreign_tensors(const std::string& path, const Bytes& bytes);

}  // namespace opdiff::io
