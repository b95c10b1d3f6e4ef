#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace rw {

struct Endpoint {
  std::string host;
  int port = 0;

  /// "host:port", safe to print.
  [[nodiscard]] std::string text() const;
};

/// A TCP store's address or a file store's path.
using StoreLocation = std::variant<Endpoint, std::string>;

/// `source` names where the URL came from, for the `Failure` if it is malformed.
StoreLocation parse_store_url(std::string_view url, std::string_view source);

/// RANKWISE_STORE, or else MASTER_ADDR and MASTER_PORT if both are set.
std::optional<StoreLocation> location_from_environment();

}  // namespace rw
