#include "control/group_store.hpp"

#include "control/session.hpp"
#include "rendezvous/wire.hpp"
#include "support/text.hpp"

namespace rw::control {
namespace {

using Kind = StoreRequest::Kind;

class GroupStore final : public Store {
 public:
  GroupStore(Session& session, const GroupIdentity& group, std::function<void()> check)
      : session_(session),
        group_(group.id),
        keeper_(group.world_rank(0)),
        keepers_process_(session.process_of(keeper_)),
        check_(std::move(check)) {}

  void set(const std::string& key, std::string_view value) override {
    if (value.size() > longest_message) {
      fail(RW_ERROR_SETUP, "a value of {} bytes is too long for a group's store; the most is {}",
           value.size(), longest_message);
    }
    demand({group_, 0, Kind::set, key, std::string(value)});
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::nanoseconds timeout) override {
    const auto reply =
        session_.ask(keepers_process_, {group_, 0, Kind::await, key}, timeout, check_);
    return reply ? reply->value : demand({group_, 0, Kind::look, key});
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    const auto sum = parse_integer(demand({group_, 0, Kind::add, key, {}, amount}).value_or(""));
    if (!sum) wire::refuse_add(key);
    return *sum;
  }

 private:
  std::optional<std::string> demand(const StoreRequest& request) {
    const std::chrono::nanoseconds patience = session_.terms().connect_timeout;
    const auto reply = session_.ask(keepers_process_, request, patience, check_);
    if (!reply) {
      fail(RW_ERROR_SETUP, "rank {}, where the group meets, did not answer within {}", keeper_,
           describe_duration(patience));
    }
    return reply->value;
  }

  Session& session_;
  std::uint64_t group_;
  int keeper_;
  int keepers_process_;
  std::function<void()> check_;
};

}  // namespace

std::shared_ptr<Store> group_store(Session& session, const GroupIdentity& group,
                                   std::function<void()> check) {
  return std::make_shared<GroupStore>(session, group, std::move(check));
}

}  // namespace rw::control
