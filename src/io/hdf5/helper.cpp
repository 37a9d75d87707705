#include "io/hdf5/helper.h"

#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

#include "core/companion.h"
#include "core/error.h"

namespace opdiff::io {

Hdf5Helper::Hdf5Helper(std::string failure, int shared) : failure_(std::move(failure)) {
  std::array ends{-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw LimitError("the system refused a socket: {}", std::strerror(errno));
  socket_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);

  // A descriptor that is duplicated onto itself stays open in the new program.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, far_end, far_end);
  if (shared >= 0) posix_spawn_file_actions_adddup2(&actions, shared, shared);
  // In a group of its own it gets no Ctrl-C, which would look like a damaged file.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::string program = companion_path("opdiff-hdf5");
  std::string socket = std::to_string(far_end);
  const std::array<char*, 3> arguments{program.data(), socket.data(), nullptr};
  const int error =
      posix_spawn(&process_, program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw LimitError("cannot start {}: {}", program, std::strerror(error));
}

Hdf5Helper::~Hdf5Helper() {
  // Closing would not do, if the host has forked meanwhile.
  shutdown(socket_, SHUT_RDWR);
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) continue;
}

Message Hdf5Helper::ask(const Message& request) const {
  std::optional<Message> answer =
      send_message(socket_, request) ? receive_message(socket_) : std::nullopt;
  if (!answer) throw InputError("{}", failure_);
  if (answer->contains("error")) throw InputError("{}", answer->at("error").get<std::string>());
  return std::move(answer->at("result"));
}

}  // namespace opdiff::io
