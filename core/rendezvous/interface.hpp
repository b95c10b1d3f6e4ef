#pragma once

#include <optional>
#include <string>

namespace rw {

/// Where a process listens, and what it tells the others to call.
struct Interface {
  std::string name = "lo";
  std::string address = "127.0.0.1";  // numeric, IPv4 if it has one
};

/// The one that RANKWISE_INTERFACE names, if it is set. Throws a `Failure` if it has no address.
std::optional<Interface> named_interface();

/// The address from which this host calls `host`, unless that is over loopback or there is no way.
std::optional<std::string> address_towards(const std::string& host);

/// The named one; else loopback for a job on one host; else the first of these that is not
/// loopback: the one that leads to `landmark`, the one with the address of this host's name, the
/// one with the default route, any that is up. `landmark` is a host on the job's network, or empty.
Interface choose_interface(bool on_one_host, const std::string& landmark);

}  // namespace rw
