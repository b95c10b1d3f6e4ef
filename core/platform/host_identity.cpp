#include "platform/host_identity.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>

namespace rw {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string host_identity() {
  // Cloned machines share a name, and containers on one kernel each have their own loopback.
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  return fmt::format("{}/{}/{}", host_name(), boot, network.st_ino);
}

}  // namespace rw
