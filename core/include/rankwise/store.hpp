#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "rankwise/error.hpp"

namespace rankwise {

/// A key-value store through which a job's processes find each other. A framework implements it
/// over its own and sets `Config::store`. Methods are called from several threads at once, and a
/// waiting `get` must not hold up others. A key is used with `set` and `get`, or with `add`.
class Store {
 public:
  virtual ~Store() = default;

  /// Creates or replaces a value.
  virtual void set(const std::string& key, std::string_view value) = 0;

  /// Waits until the key is set; nothing if `timeout` passes first. A timeout of 0 looks once.
  virtual std::optional<std::string> get(const std::string& key,
                                         std::chrono::nanoseconds timeout) = 0;

  /// Atomically adds to a counter that starts at 0, and returns the new value.
  virtual std::int64_t add(const std::string& key, std::int64_t amount) = 0;
};

namespace detail {

template <class Body>
rw_error* with_store(void* context, Body body) noexcept {
  try {
    return body(**static_cast<std::shared_ptr<Store>*>(context));
  } catch (const std::exception& error) {
    return rw_error_create(RW_ERROR_SETUP, error.what());
  } catch (...) {
    return rw_error_create(RW_ERROR_SETUP, "the store threw an exception of unknown type");
  }
}

/// The table shares ownership of `store` until its `release` is called.
inline rw_store c_store(std::shared_ptr<Store> store) {
  rw_store table{};
  table.struct_size = sizeof table;
  table.context = new std::shared_ptr<Store>(std::move(store));
  table.set = [](void* context, const char* key, const void* value, std::size_t size) {
    return with_store(context, [&](Store& self) -> rw_error* {
      self.set(key, {static_cast<const char*>(value), size});
      return nullptr;
    });
  };
  table.get = [](void* context, const char* key, std::int64_t timeout_ns, rw_value_sink sink,
                 void* sink_context) {
    return with_store(context, [&](Store& self) -> rw_error* {
      const auto value = self.get(key, std::chrono::nanoseconds(timeout_ns));
      if (!value) return rw_error_create(RW_ERROR_TIMEOUT, "the key was not set in time");
      sink(sink_context, value->data(), value->size());
      return nullptr;
    });
  };
  table.add = [](void* context, const char* key, std::int64_t amount, std::int64_t* sum) {
    return with_store(context, [&](Store& self) -> rw_error* {
      *sum = self.add(key, amount);
      return nullptr;
    });
  };
  table.release = [](void* context) { delete static_cast<std::shared_ptr<Store>*>(context); };
  return table;
}

}  // namespace detail
}  // namespace rankwise
