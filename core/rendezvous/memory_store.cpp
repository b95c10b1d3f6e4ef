#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "rendezvous/deadline.hpp"
#include "rendezvous/stores.hpp"
#include "rendezvous/wire.hpp"

namespace rw {
namespace {

class MemoryStore final : public Store {
 public:
  void set(const std::string& key, std::string_view value) override {
    wire::check_sizes(key, value);
    const std::lock_guard lock(mutex_);
    values_[key] = value;
    changed_.notify_all();
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::nanoseconds timeout) override {
    std::unique_lock lock(mutex_);
    const auto is_set = [&] { return values_.contains(key); };
    if (!changed_.wait_until(lock, Deadline(timeout).time(), is_set)) return std::nullopt;
    return values_[key];
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    const std::lock_guard lock(mutex_);
    if (const auto sum = wire::add_to(values_[key], amount)) return *sum;
    wire::refuse_add(key);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<std::string, std::string> values_;
};

}  // namespace

std::shared_ptr<Store> make_memory_store() { return std::make_shared<MemoryStore>(); }

}  // namespace rw
