#pragma once

#include <list>

#include "mesh.hpp"
#include "transfer.hpp"

namespace rw::gloo_backend {

/// Transfers that one thread waits for. A wait for any of them fails when another cannot finish.
class Flight {
 public:
  struct Entry {
    explicit Entry(const Message& message) : transfer(message) {}

    Transfer transfer;
    bool done = false;
  };
  using Handle = std::list<Entry>::iterator;

  explicit Flight(Mesh& mesh) : mesh_(mesh) {}

  /// Queues a transfer on the mesh.
  Handle add(const Message& message);

  /// Both need the transfers posted, and forget those that they have waited for.
  void wait(Handle entry);
  void wait_all();

 private:
  void settle_departed_peers();

  Mesh& mesh_;
  std::list<Entry> entries_;
};

}  // namespace rw::gloo_backend
