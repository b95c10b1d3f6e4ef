#pragma once

#include <gloo/transport/device.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "transfer.hpp"

namespace rw::gloo_backend {

/// What all groups on one network interface share: Gloo's device, with its I/O thread, and a thread
/// that interrupts long waits, as a Gloo wait cannot be given a harmless time limit.
class Network {
 public:
  /// An empty name means the address of the host's name. Call it on a `quiet_thread`.
  static std::shared_ptr<Network> on(const std::string& interface_name);

  explicit Network(const std::string& interface_name);
  ~Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  [[nodiscard]] std::shared_ptr<gloo::transport::Device> device() const { return device_; }

  /// `transfer.wait()`, interrupted at the next tick.
  bool wait_briefly(Transfer& transfer);

 private:
  void tick_until_stopped();

  std::shared_ptr<gloo::transport::Device> device_;
  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::vector<Transfer*> awaited_;
  std::thread ticker_;
};

}  // namespace rw::gloo_backend
