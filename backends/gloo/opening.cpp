#include "opening.hpp"

#include <future>
#include <mutex>
#include <string>
#include <vector>

#include "quiet_thread.hpp"

namespace rw::gloo_backend {
namespace {

constexpr std::chrono::milliseconds check_interval(50);

// Long enough for a thread that was only waiting for the store to end by itself.
constexpr std::chrono::milliseconds time_to_give_up(250);

/// A copy of what the core lends to `open`, for a thread that may outlast it.
class Loan {
 public:
  explicit Loan(const rw_group_info& lent)
      : info(lent),
        lent_store_(lent.store),
        interface_(lent.network_interface == nullptr ? "" : lent.network_interface) {
    if (lent.world_ranks != nullptr) {
      world_ranks_.assign(lent.world_ranks, lent.world_ranks + lent.size);
      info.world_ranks = world_ranks_.data();
    }
    info.network_interface = interface_.c_str();
    info.name = info.requested_backend = "";
    info.store = &store_;
    store_.struct_size = sizeof store_;
    store_.context = this;
    store_.set = forward<&rw_store::set>;
    store_.get = forward<&rw_store::get>;
    store_.add = forward<&rw_store::add>;
  }

  /// Waits for a call to the store that is under way.
  void end() {
    const std::lock_guard lock(mutex_);
    lent_store_ = nullptr;
  }

  rw_group_info info;

 private:
  template <auto Entry, class... Arguments>
  static rw_error* forward(void* context, Arguments... arguments) {
    Loan& loan = *static_cast<Loan*>(context);
    const std::lock_guard lock(loan.mutex_);
    const rw_store* store = loan.lent_store_;
    if (store == nullptr) return services->make_error(RW_ERROR_ABORTED, "the group was given up");
    return (store->*Entry)(store->context, arguments...);
  }

  std::mutex mutex_;
  const rw_store* lent_store_;
  rw_store store_{};
  std::vector<std::int32_t> world_ranks_;
  std::string interface_;
};

}  // namespace

std::unique_ptr<Group> open_group(const rw_group_info& info) {
  const auto loan = std::make_shared<Loan>(info);
  std::packaged_task connect([loan] { return std::make_unique<Group>(loan->info); });
  std::future<std::unique_ptr<Group>> group = connect.get_future();
  std::thread thread = quiet_thread(std::move(connect));
  while (group.wait_for(check_interval) != std::future_status::ready) {
    const std::unique_ptr<rw_error, void (*)(rw_error*)> error(services->opening_error(info.owner),
                                                               services->free_error);
    if (!error || group.wait_for(time_to_give_up) == std::future_status::ready) continue;
    loan->end();
    thread.detach();
    throw Error(services->error_status(error.get()), services->error_message(error.get()));
  }
  thread.join();
  return group.get();
}

}  // namespace rw::gloo_backend
