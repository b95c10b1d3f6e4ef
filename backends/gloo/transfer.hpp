#pragma once

#include <gloo/context.h>
#include <gloo/transport/unbound_buffer.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace rw::gloo_backend {

/// Gloo has no endless wait, and one that expires closes every connection.
inline constexpr std::chrono::milliseconds forever = std::chrono::years(30);

/// What a message belongs to. Messages on one channel between two ranks stay in order.
namespace channel {
constexpr std::uint64_t of_collective(std::uint64_t gloo_slot) { return gloo_slot >> 56; }
inline constexpr std::uint64_t greeting = 0x100;
inline constexpr std::uint64_t farewell = 0x101;
constexpr std::uint64_t of_tag(std::uint32_t tag) { return std::uint64_t{1} << 32 | tag; }
}  // namespace channel

enum class Direction : std::uint8_t { send, recv };

struct Message {
  Direction direction;
  int peer;
  std::uint64_t channel;
  void* data;
  std::size_t bytes;
};

/// One send or recv. Each has a Gloo buffer to itself: when a connection ends, Gloo fails the waits
/// on a shared buffer even for data that has arrived, and does not say which peer it was.
class Transfer {
 public:
  explicit Transfer(const Message& message) : message_(message) {}

  [[nodiscard]] int peer() const { return message_.peer; }

  void post(gloo::Context& context) {
    // A message longer than its recv makes Gloo abort the process. With the size in the slot, the
    // two never meet.
    constexpr std::uint64_t size_classes = (std::uint64_t{1} << 31) - 1;
    const std::uint64_t slot = message_.channel << 31 | message_.bytes % size_classes;
    buffer_ = context.createUnboundBuffer(message_.data, message_.bytes);
    if (sends()) {
      buffer_->send(peer(), slot);
    } else {
      buffer_->recv(peer(), slot);
    }
  }

  /// False if it was interrupted, even if the transfer is done. Throws if the connection ended
  /// before data began to move; if it ends later, Gloo says nothing.
  bool wait(std::chrono::milliseconds limit = forever) {
    return sends() ? buffer_->waitSend(limit) : buffer_->waitRecv(limit);
  }

  /// Ends the present wait, or else the next. Safe from any thread.
  void interrupt() { sends() ? buffer_->abortWaitSend() : buffer_->abortWaitRecv(); }

 private:
  [[nodiscard]] bool sends() const { return message_.direction == Direction::send; }

  Message message_;
  std::unique_ptr<gloo::transport::UnboundBuffer> buffer_;
};

}  // namespace rw::gloo_backend
