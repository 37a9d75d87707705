#pragma once

// What the library and the program opdiff-hdf5 say to each other, over a socket: CBOR maps, each
// after its length. A request has a key "do". Its answer has "result", or else "error".

#include <sys/socket.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace opdiff::io {

using Message = nlohmann::json;

// Each array that the helper unpacks is padded to a multiple of this.
constexpr int64_t unpacked_alignment = 64;

// False if the other end is gone.
inline bool send_message(int socket, const Message& message) {
  std::string bytes(sizeof(uint64_t), '\0');
  Message::to_cbor(message, bytes);
  const uint64_t size = bytes.size() - sizeof size;
  std::memcpy(bytes.data(), &size, sizeof size);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) rest.remove_prefix(sent);
  }
  return true;
}

inline bool receive_bytes(int socket, void* to, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = recv(socket, static_cast<char*>(to) + done, size - done, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    if (got > 0) done += got;
  }
  return true;
}

// None if the other end is gone.
inline std::optional<Message> receive_message(int socket) {
  uint64_t size = 0;
  if (!receive_bytes(socket, &size, sizeof size)) return std::nullopt;
  std::string bytes(size, '\0');
  if (!receive_bytes(socket, bytes.data(), size)) return std::nullopt;
  return Message::from_cbor(bytes);
}

}  // namespace opdiff::io
