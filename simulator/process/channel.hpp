#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/descriptor.hpp"

namespace rw::sim {

/// Messages over a Unix socket.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  /// Throws a `Failure` if nothing listens there.
  static Channel connect(const std::string& path);

  /// Blocks until it is written. False if the other end has gone.
  bool send(std::string_view message);

  /// Nothing if the other end has gone, or, without `block`, if a whole message has not come yet.
  std::optional<std::string> receive(bool block);

  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  bool fill(void* to, std::size_t size, std::size_t& filled, bool block);

  Descriptor socket_;
  bool ended_ = false;
  std::uint64_t length_ = 0;
  std::size_t length_filled_ = 0;
  std::string message_;
  std::size_t message_filled_ = 0;
};

/// A listening socket in a fresh folder that only this user can enter. Removes both.
class Listener {
 public:
  Listener();

  [[nodiscard]] const std::string& folder() const { return folder_.path; }
  [[nodiscard]] std::string path() const { return folder_.path + "/socket"; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

  /// Nothing if no connection is waiting.
  std::optional<Channel> accept();
  /// Connections are refused from then on.
  void close() { socket_.reset(); }

 private:
  struct Folder {
    Folder();
    ~Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;

    std::string path;
  };

  Folder folder_;
  Descriptor socket_;
};

}  // namespace rw::sim
