#pragma once

// opdiff links an OpenBLAS of its own, which no other code in the process can see.

namespace opdiff::host {

// OpenBLAS maps a buffer for each thread inside a product, and tries for ever if the system
// refuses. Under a limit on address space, this has it take them now. Gives for how many of
// `threads` there was room, or throws LimitError if for none.
int reserve_blas_buffers(int threads);

}  // namespace opdiff::host
