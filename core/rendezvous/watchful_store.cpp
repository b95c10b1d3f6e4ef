#include <algorithm>

#include "rendezvous/rendezvous.hpp"

namespace rw {
namespace {

class WatchfulStore final : public Store {
 public:
  WatchfulStore(std::shared_ptr<Store> store, std::function<void()> check)
      : store_(std::move(store)), check_(std::move(check)) {}

  void set(const std::string& key, std::string_view value) override { store_->set(key, value); }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::nanoseconds timeout) override {
    constexpr std::chrono::nanoseconds slice = std::chrono::milliseconds(200);
    for (; timeout > slice; timeout -= slice) {
      if (auto value = store_->get(key, slice)) return value;
      check_();
    }
    return store_->get(key, timeout);
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    return store_->add(key, amount);
  }

 private:
  std::shared_ptr<Store> store_;
  std::function<void()> check_;
};

}  // namespace

std::shared_ptr<Store> with_watch(std::shared_ptr<Store> store, std::function<void()> check) {
  return std::make_shared<WatchfulStore>(std::move(store), std::move(check));
}

}  // namespace rw
