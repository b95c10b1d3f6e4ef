#include "rendezvous/interface.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <vector>

#include "platform/host_identity.hpp"
#include "rendezvous/socket.hpp"
#include "support/failure.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

struct Candidate {
  Interface interface;
  bool is_loopback;
};

// One for each address that is up, IPv4 first. A link-local one means nothing to another host.
std::vector<Candidate> list_candidates() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {{Interface{}, true}};  // some sandboxes forbid netlink
  std::vector<Candidate> found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      net::Address address;
      address.size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      std::memcpy(&address.storage, entry->ifa_addr, address.size);
      const std::string host = net::numeric_host(address);
      if ((entry->ifa_flags & IFF_UP) == 0 || host.starts_with("fe80:")) continue;
      found.push_back({{entry->ifa_name, host}, (entry->ifa_flags & IFF_LOOPBACK) != 0});
    }
  }
  freeifaddrs(list);
  return found;
}

std::string default_route_interface() {
  std::ifstream routes("/proc/thread-self/net/route");
  std::string name;
  std::string destination;
  for (std::string rest; routes >> name >> destination && std::getline(routes, rest);) {
    if (destination == "00000000") return name;
  }
  return {};
}

}  // namespace

std::optional<Interface> named_interface() {
  const std::string name = settings::network_interface.text();
  if (name.empty()) return std::nullopt;
  std::vector<std::string> others;
  std::string listed;
  for (const auto& [interface, is_loopback] : list_candidates()) {
    if (interface.name == name) return interface;
    if (std::ranges::count(others, interface.name) > 0) continue;
    others.push_back(interface.name);
    listed += (listed.empty() ? "" : ", ") + interface.name;
  }
  fail(RW_ERROR_SETUP, "this host has no {} \"{}\"; set RANKWISE_INTERFACE to one of: {}",
       if_nametoindex(name.c_str()) == 0 ? "network interface" : "address up on the interface",
       printable(name), printable(listed));
}

std::optional<std::string> address_towards(const std::string& host) {
  if (host.empty()) return std::nullopt;
  try {
    for (const net::Address& address : net::resolve({host, 9})) {
      // Connecting a UDP socket finds the route and sends nothing.
      const Descriptor socket(::socket(address.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
      if (connect(socket.get(), address.raw(), address.size) != 0) continue;
      const net::Address source = net::local_address(socket);
      if (!net::is_loopback(source)) return net::numeric_host(source);
    }
  } catch (const Failure&) {
    // A name that does not resolve leads nowhere.
  }
  return std::nullopt;
}

Interface choose_interface(bool on_one_host, const std::string& landmark) {
  if (auto named = named_interface()) return *named;
  if (on_one_host) return {};
  std::vector<Candidate> outward = list_candidates();
  std::erase_if(outward, [](const Candidate& each) { return each.is_loopback; });
  if (outward.empty()) return {};
  for (const std::string& host : {landmark, host_name()}) {
    const std::optional<std::string> source = address_towards(host);
    for (const Candidate& each : outward) {
      if (each.interface.address == source) return each.interface;
    }
  }
  const std::string routed = default_route_interface();
  for (const Candidate& each : outward) {
    if (each.interface.name == routed) return each.interface;
  }
  return outward.front().interface;
}

}  // namespace rw
