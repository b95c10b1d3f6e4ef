#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/group.hpp"
#include "control/peers.hpp"
#include "dispatch/batch_numbers.hpp"
#include "dispatch/transport.hpp"
#include "rankwise/rankwise.h"
#include "record/log.hpp"
#include "support/fork.hpp"

struct rw_comm {};

namespace rankwise {
class Store;
}

namespace rw {

namespace control {
class Session;
}

class Lanes;
class Neighbourhood;
class Operation;

/// What a world and the groups made from it share.
struct Job {
  const Backend* backend = nullptr;
  std::string requested_backend;
  std::string network_interface;
  std::chrono::nanoseconds connect_timeout{};
  std::chrono::nanoseconds timeout{};
  bool checks = true;
  bool compose_all = false;
  bool reproducible = false;
  std::shared_ptr<control::Session> peers;  // null if the plugin joined by itself
};

/// One rank's place in a group that is about to be opened.
struct Seat {
  std::shared_ptr<const Job> job;
  std::shared_ptr<rankwise::Store> store;  // the job's, until a world is connected
  GroupIdentity group;
  int rank = 0;
  int device = 0;
  const Transport* parent = nullptr;  // only until the group is connected
  rw_site site{};
  bool outlives_parent = false;                  // as a shrunk group does
  std::shared_ptr<record::Recorder> recorder{};  // the rank's; null if nothing is recorded
};

/// A communicator. Its user's handle keeps it alive until `close`, and so does pending work.
class Comm final : public rw_comm,
                   public control::Member,
                   public std::enable_shared_from_this<Comm> {
 public:
  struct Closer {
    void operator()(Comm* comm) const { comm->close(); }
  };
  using Handle = std::unique_ptr<Comm, Closer>;

  /// Opens all at once, since each may wait for the others.
  static std::vector<Handle> open(std::vector<Seat> seats);

  explicit Comm(Seat seat);
  ~Comm();

  [[nodiscard]] const Seat& seat() const { return seat_; }
  [[nodiscard]] const Job& job() const { return *seat_.job; }
  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] const GroupIdentity& group() const override { return seat_.group; }
  [[nodiscard]] int rank() const override { return seat_.rank; }
  [[nodiscard]] int size() const { return seat_.group.size; }
  [[nodiscard]] int device() const { return seat_.device; }
  [[nodiscard]] const rw_counters& counters() const { return counters_; }
  [[nodiscard]] BatchNumbers& batch_numbers() { return batch_numbers_; }
  [[nodiscard]] Transport& transport() const { return transport_; }

  [[nodiscard]] record::Log& log() { return log_; }

  /// Null if nothing is recorded.
  [[nodiscard]] std::shared_ptr<record::Source> recorder() const { return log_.source(); }

  /// Null for a direct backend.
  [[nodiscard]] Neighbourhood* neighbourhood() const;

  /// Whether this is the copy that a forked child inherited.
  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }
  void require_own_process() const;
  void require_usable() const {
    if (inherited()) require_own_process();
    if (transport_.failed()) throw_failure();
  }

  /// Numbers the operation and starts it. It is completed unless this throws.
  void start(Operation& operation);

  /// For a backend that is not direct: whether every operation has ended.
  [[nodiscard]] bool idle() const;

  void abort();
  void fail(const Failure& cause) override;
  void abandon() override;
  [[nodiscard]] std::uint64_t collectives_issued() const override {
    return collectives_.load(std::memory_order_relaxed);
  }

  /// For the thread that opens it: throws if it has failed meanwhile, or its parent has.
  void throw_if_opening_is_futile() const;

  void begin_shrinking();
  [[nodiscard]] bool has_shrunk() const { return has_shrunk_; }

  /// Leaves what opening took out of the counters.
  void start_counting() { counters_ = {}; }

  /// Counts the groups made from this one, which gives each the same id on every member.
  std::uint64_t next_child() { return children_++; }

  /// Keeps the error of work that was dropped, for the next wait on this communicator to throw.
  void keep_unseen(const Failure& failure);
  void throw_unseen();

 private:
  void connect();
  void connect_plugin();
  [[nodiscard]] Failure cause_of_failed_opening(const Failure& seen) const;
  [[nodiscard]] std::shared_ptr<rankwise::Store> meeting_place();
  void close();
  [[noreturn, gnu::cold]] void throw_failure() const;

  // What every call uses comes first, so that it takes few cache lines.
  const Backend& backend_;
  unsigned generation_;
  std::atomic<bool> has_unseen_ = false;
  std::atomic<std::uint64_t> collectives_ = 0;  // only the submitting thread writes it
  BatchNumbers batch_numbers_;
  rw_counters counters_{};
  record::Log log_;
  Seat seat_;
  std::unique_ptr<Lanes> lanes_;  // null for a direct backend
  mutable Transport transport_;
  std::shared_ptr<Comm> self_;  // the user's reference
  rw_store plugin_store_{};
  std::unordered_map<int, std::uint64_t> sends_, recvs_;
  std::uint64_t children_ = 0;
  bool has_shrunk_ = false;
  std::mutex unseen_mutex_;
  ErrorPtr unseen_;
};

}  // namespace rw
