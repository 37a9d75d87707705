#pragma once

#include <sys/types.h>

#include <string>

#include "io/descriptor.h"
#include "io/hdf5/messages.h"

namespace opdiff::io {

// A process of the program opdiff-hdf5, which makes all calls of the HDF5 library. That library
// crashes or spins on some damaged files, is not safe in threads, and may be in the host already.
class Hdf5Helper {
 public:
  // `failure` is what to say if it dies. It also gets the descriptor `shared`, if there is one.
  explicit Hdf5Helper(std::string failure, int shared = -1);
  ~Hdf5Helper();
  Hdf5Helper(const Hdf5Helper&) = delete;
  Hdf5Helper& operator=(const Hdf5Helper&) = delete;

  // Gives the result, or throws InputError.
  Message ask(const Message& request) const;

 private:
  std::string failure_;
  Descriptor socket_;
  pid_t process_ = 0;
};

}  // namespace opdiff::io
