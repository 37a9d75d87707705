#pragma once

#include "opdiff/source.h"

namespace opdiff::api {

// The lines around an op's. A model's file could name any file, and a report gets published, so one
// is read only if it has the line that the model quotes, or if the model is this process's own.
SourceLines lines_around(const Source& source, bool is_trusted);

}  // namespace opdiff::api
