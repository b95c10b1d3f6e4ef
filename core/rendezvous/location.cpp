#include "rendezvous/location.hpp"

#include <cstdlib>

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

std::optional<int> parse_port(std::string_view text) {
  const auto port = parse_integer(text);
  if (!port || *port < 1 || *port > 65535) return std::nullopt;
  return static_cast<int>(*port);
}

std::string without_brackets(std::string_view host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  return std::string(bracketed ? host.substr(1, host.size() - 2) : host);
}

}  // namespace

std::string Endpoint::text() const {
  if (is_private) return "@" + printable(host);
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}:{}", printable(is_ipv6 ? "[" + host + "]" : host), port);
}

StoreLocation parse_store_url(std::string_view url, std::string_view source) {
  const auto malformed = [&](std::string_view problem) {
    return Failure(RW_ERROR_SETUP,
                   fmt::format("{} is \"{}\", which {}; write tcp://HOST:PORT or file://PATH",
                               source, printable(url), problem));
  };
  const std::size_t separator = url.find("://");
  if (separator == std::string_view::npos) throw malformed("is not a URL");
  const std::string scheme = lower_case(url.substr(0, separator));
  const std::string_view rest = url.substr(separator + 3);
  if (scheme == "file") {
    if (rest.empty()) throw malformed("has no path");
    return std::string(rest);
  }
  if (scheme != "tcp") throw malformed("is of an unknown kind");

  const std::size_t colon = rest.rfind(':');
  if (colon == std::string_view::npos || rest.ends_with(']')) throw malformed("has no port");
  const std::string host = without_brackets(rest.substr(0, colon));
  if (host.empty()) throw malformed("has no host");
  if (!rest.starts_with('[') && host.find(':') != std::string::npos) {
    throw malformed("needs brackets around its IPv6 address");
  }
  const auto port = parse_port(rest.substr(colon + 1));
  if (!port) throw malformed("needs a port from 1 to 65535");
  return Endpoint{host, *port};
}

Endpoint master_from_environment() {
  const std::string_view host = or_empty(std::getenv("MASTER_ADDR"));
  const std::string_view port_text = or_empty(std::getenv("MASTER_PORT"));
  const std::optional<int> port = port_text.empty() ? 0 : parse_port(port_text);
  if (!port) {
    fail(RW_ERROR_SETUP, "MASTER_PORT is \"{}\"; set it to a port from 1 to 65535",
         printable(port_text));
  }
  return Endpoint{without_brackets(host), *port};
}

}  // namespace rw
