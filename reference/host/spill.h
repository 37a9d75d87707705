#pragma once

#include <cstddef>
#include <cstdint>

namespace opdiff::host {

// Writes whole pages of anonymous memory to a temporary file, and maps that file in their place.
// So they keep their address and their content, and the system can drop them. The file has no name,
// and is gone once they are unmapped. False, with nothing changed, if the disk cannot take them.
bool move_to_disk(std::byte* data, int64_t bytes);

}  // namespace opdiff::host
