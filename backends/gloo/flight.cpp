#include "flight.hpp"

namespace rw::gloo_backend {

Flight::Handle Flight::add(const Message& message) {
  std::list<Entry> added;
  mesh_.queue(added.emplace_back(message).transfer);
  const auto entry = added.begin();
  entries_.splice(entries_.end(), added);
  return entry;
}

void Flight::wait(Handle entry) {
  while (!entry->done && !mesh_.wait_briefly(entry->transfer)) settle_departed_peers();
  entries_.erase(entry);
}

void Flight::wait_all() {
  while (!entries_.empty()) wait(entries_.begin());
}

// A transfer with a peer that has left is done or never will be, and Gloo cannot be asked which.
// If it is done, a wait returns true at once, unless a tick lands just as the wait begins.
void Flight::settle_departed_peers() {
  constexpr int attempts = 3;
  mesh_.throw_if_ended();
  mesh_.throw_if_a_peer_gave_up();
  for (Entry& entry : entries_) {
    const int peer = entry.transfer.peer();
    if (entry.done || !mesh_.has_left(peer)) continue;
    for (int vain = 0; !mesh_.wait_briefly(entry.transfer);) {
      if (++vain == attempts) mesh_.fail_for(peer);
    }
    entry.done = true;
  }
}

}  // namespace rw::gloo_backend
