#pragma once

#include <poll.h>

#include <map>
#include <span>
#include <vector>

#include "control/overlay.hpp"
#include "platform/descriptor.hpp"
#include "rendezvous/handshake.hpp"

namespace rw::control {

/// One job's sockets. The overlay hears nothing of a caller until it has passed the handshake.
class Switchboard final : public Wires {
 public:
  explicit Switchboard(Credentials credentials) : credentials_(std::move(credentials)) {}

  /// Gives the port. Throws a `Failure`.
  std::uint16_t listen(const std::string& address);

  LinkId call(const Card& card) override;
  void write(LinkId link, std::string_view bytes) override;
  void cut(LinkId link) override;

  /// Appends what to poll. `serve` then takes those entries.
  void watch(std::vector<pollfd>& polled);
  void serve(std::span<const pollfd> polled, Overlay& overlay);

  /// Drops strangers that have had their time, and calls that nothing answers.
  void tick(Overlay& overlay);

  /// Sends what can be sent without waiting.
  void flush();

  /// Sends the rest, waiting only briefly, and closes everything.
  void hang_up();

  /// Closes everything without a word, as a forked child must.
  void drop();

 private:
  struct Connection {
    Descriptor socket;
    Handshake handshake;
    bool is_incoming;
    bool is_connecting = false;
    Clock::time_point since = Clock::now();
    int error = 0;  // of the call, or of a write
    std::string input{};
    std::string output{};

    [[nodiscard]] bool is_admitted() const {
      return handshake.state() == Handshake::State::admitted;
    }
  };

  void accept_callers();
  void finish_call(LinkId id, Overlay& overlay);
  void read(LinkId id, Overlay& overlay);
  void shake_hands(LinkId id, Overlay& overlay);
  void end(LinkId id, Ending ending, const std::string& why, Overlay& overlay);
  static void flush(Connection& connection);

  Credentials credentials_;
  Descriptor listener_;
  bool is_short_of_descriptors_ = false;
  std::map<LinkId, Connection> connections_;
  std::vector<LinkId> watched_;
  LinkId last_id_ = 0;
};

}  // namespace rw::control
