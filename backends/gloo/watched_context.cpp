#include "watched_context.hpp"

#include <gloo/transport/context.h>

#include <list>
#include <stdexcept>
#include <vector>

namespace rw::gloo_backend {
namespace {

[[noreturn]] void unexpected_call() {
  throw std::logic_error("a Gloo collective made a call that this plugin does not expect");
}

class WatchedBuffer : public gloo::transport::UnboundBuffer {
 public:
  WatchedBuffer(Mesh& mesh, Flight& flight, void* data, std::size_t bytes)
      : UnboundBuffer(data, bytes), mesh_(mesh), flight_(flight) {}

  ~WatchedBuffer() override {
    // An exception is about to free memory that Gloo may still use.
    if (!sends_.empty() || !recvs_.empty()) mesh_.sever();
  }

  void send(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    post(sends_, Direction::send, peer, slot, offset, bytes);
  }

  void recv(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    post(recvs_, Direction::recv, peer, slot, offset, bytes);
  }

  bool waitSend(int* peer, std::chrono::milliseconds /*timeout*/) override {
    return wait_for_oldest(sends_, peer);
  }

  bool waitRecv(int* peer, std::chrono::milliseconds /*timeout*/) override {
    return wait_for_oldest(recvs_, peer);
  }

  void recv(std::vector<int> /*peers*/, std::uint64_t /*slot*/, std::size_t /*offset*/,
            std::size_t /*bytes*/) override {
    unexpected_call();
  }
  void abortWaitSend() override { unexpected_call(); }
  void abortWaitRecv() override { unexpected_call(); }

 private:
  using Pending = std::list<Flight::Handle>;

  void post(Pending& pending, Direction direction, int peer, std::uint64_t slot, std::size_t offset,
            std::size_t bytes) {
    if (bytes == kUnspecifiedByteCount) bytes = size - offset;
    if (bytes > 0 && (offset > size || bytes > size - offset)) unexpected_call();
    void* data = bytes == 0 ? nullptr : static_cast<std::byte*>(ptr) + offset;
    Flight::Handle& entry = pending.emplace_back();
    entry = flight_.add({direction, peer, channel::of_collective(slot), data, bytes});
    mesh_.post_queued();
  }

  bool wait_for_oldest(Pending& pending, int* peer) {
    if (pending.empty()) unexpected_call();
    if (peer != nullptr) *peer = pending.front()->transfer.peer();
    flight_.wait(pending.front());
    pending.pop_front();
    return true;
  }

  Mesh& mesh_;
  Flight& flight_;
  Pending sends_;
  Pending recvs_;
};

class WatchedTransport : public gloo::transport::Context {
 public:
  WatchedTransport(Mesh& mesh, Flight& flight)
      : Context(mesh.context().rank, mesh.context().size), mesh_(mesh), flight_(flight) {}

  std::unique_ptr<gloo::transport::Pair>& getPair(int peer) override {
    return mesh_.context().getPair(peer);
  }

  std::unique_ptr<gloo::transport::Pair>& createPair(int /*peer*/) override { unexpected_call(); }

  std::unique_ptr<gloo::transport::UnboundBuffer> createUnboundBuffer(void* data,
                                                                      std::size_t bytes) override {
    return std::make_unique<WatchedBuffer>(mesh_, flight_, data, bytes);
  }

 private:
  Mesh& mesh_;
  Flight& flight_;
};

class WatchedContext : public gloo::Context {
 public:
  WatchedContext(Mesh& mesh, Flight& flight) : Context(mesh.context().rank, mesh.context().size) {
    transportContext_ = std::make_shared<WatchedTransport>(mesh, flight);
  }
};

}  // namespace

std::shared_ptr<gloo::Context> watched_context(Mesh& mesh, Flight& flight) {
  return std::make_shared<WatchedContext>(mesh, flight);
}

}  // namespace rw::gloo_backend
