// Large payloads cross between a thread and the simulator in shared memory, and not on the socket,
// which would copy them twice more in small pieces. The two sides take turns, so they need no lock.
#pragma once

#include <memory>
#include <string>

#include "engine/messages.hpp"
#include "platform/descriptor.hpp"
#include "process/protocol.hpp"

namespace rw::sim {

class Window {
 public:
  /// Memory with no name, for a window on each side. None if the system refuses.
  static Descriptor create();
  /// That of another process, by its descriptor there.
  static Descriptor borrow(int pid, int descriptor);

  /// Without memory, payloads stay in the messages.
  Window() = default;
  explicit Window(const Descriptor& memory);

  explicit operator bool() const { return bytes_ != nullptr; }

  /// `Message` is a `Request` or an `Answer`.
  template <class Message>
  std::string pack(Message message);
  template <class Message>
  Message unpack(const std::string& packed);

 private:
  struct Unmap {
    void operator()(std::byte* bytes) const;
  };

  std::unique_ptr<std::byte, Unmap> bytes_;
};

}  // namespace rw::sim
