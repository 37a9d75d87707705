#pragma once

#include "io/mapped_file.h"

namespace opdiff::io {

// Text that begins with a byte-order mark, as UTF-8 with none. Other bytes are left as they are.
// Throws InputError.
Bytes without_byte_order_mark(const Bytes& bytes);

}  // namespace opdiff::io
