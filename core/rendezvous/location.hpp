#pragma once

#include <string>
#include <string_view>
#include <variant>

namespace rw {

struct Endpoint {
  std::string host;
  int port = 0;
  bool is_private = false;  // `host` names a socket of this host, for this user only, with no port

  /// "host:port", safe to print.
  [[nodiscard]] std::string text() const;
};

/// A TCP store's address or a file store's path.
using StoreLocation = std::variant<Endpoint, std::string>;

/// `source` names where the URL came from, for the `Failure` if it is malformed.
StoreLocation parse_store_url(std::string_view url, std::string_view source);

/// MASTER_ADDR and MASTER_PORT, each left empty or 0 if it is not set.
Endpoint master_from_environment();

}  // namespace rw
