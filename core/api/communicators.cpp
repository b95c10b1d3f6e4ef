// The C API: opening, closing and asking about communicators.
#include "dispatch/open.hpp"
#include "dispatch/shrink.hpp"
#include "dispatch/validate.hpp"
#include "rankwise/store.hpp"

using namespace rw;

namespace {

const Comm* unwrap(const rw_comm* comm) { return static_cast<const Comm*>(comm); }

// A framework's table as a `Store`.
class ForeignStore final : public rankwise::Store {
 public:
  explicit ForeignStore(const rw_store* table) : table_(read_sized(table, "rw_store")) {}
  ForeignStore(const ForeignStore&) = delete;
  ForeignStore& operator=(const ForeignStore&) = delete;
  ~ForeignStore() override {
    if (table_.release != nullptr) table_.release(table_.context);
  }

  void require_entries() const {
    if (table_.set != nullptr && table_.get != nullptr && table_.add != nullptr) return;
    invalid("the store lacks one of set, get and add; give it all three");
  }

  void set(const std::string& key, std::string_view value) override {
    check(table_.set(table_.context, key.c_str(), value.data(), value.size()));
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::nanoseconds timeout) override {
    std::string value;
    const auto keep = [](void* context, const void* data, size_t size) {
      if (size > 0)
        static_cast<std::string*>(context)->assign(static_cast<const char*>(data), size);
    };
    ErrorPtr error(table_.get(table_.context, key.c_str(), timeout.count(), keep, &value));
    if (error && error->status == RW_ERROR_TIMEOUT) return std::nullopt;
    check(error.release());
    return value;
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    std::int64_t sum = 0;
    check(table_.add(table_.context, key.c_str(), amount, &sum));
    return sum;
  }

 private:
  rw_store table_;
};

}  // namespace

rw_error* rw_open(const rw_config* config, rw_comm** comms, size_t capacity, size_t* count) {
  return guarded([&] {
    const rw_config settings = config == nullptr ? rw_config{} : read_sized(config, "rw_config");
    std::shared_ptr<ForeignStore> store;
    if (settings.store != nullptr) {
      store = std::make_shared<ForeignStore>(settings.store);
      store->require_entries();
    }
    require(comms, "place for the communicators");
    require(count, "place for their count") = 0;
    for (Comm::Handle& comm : open_world(settings, std::move(store), capacity)) {
      comms[(*count)++] = comm.release();
    }
  });
}

void rw_comm_close(rw_comm* comm) { const Comm::Handle closing(static_cast<Comm*>(comm)); }

void rw_comm_abort(rw_comm* comm) {
  if (comm != nullptr) static_cast<Comm*>(comm)->abort();
}

rw_error* rw_comm_shrink(rw_comm* const* comms, size_t count, rw_comm** shrunk, rw_site site) {
  return guarded([&] {
    std::vector<Comm*> old;
    old.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      require(comms, "list of communicators");
      require(shrunk, "place for the communicators");
      old.push_back(static_cast<Comm*>(&require(comms[i], "communicator")));
    }
    for (Comm::Handle& comm : shrink(old, site)) *shrunk++ = comm.release();
  });
}

int32_t rw_comm_rank(const rw_comm* comm) { return comm == nullptr ? -1 : unwrap(comm)->rank(); }

int32_t rw_comm_size(const rw_comm* comm) { return comm == nullptr ? 0 : unwrap(comm)->size(); }

int32_t rw_comm_device(const rw_comm* comm) {
  return comm == nullptr ? -1 : unwrap(comm)->device();
}

const char* rw_comm_backend(const rw_comm* comm) {
  return comm == nullptr ? "" : unwrap(comm)->backend().name.c_str();
}

int32_t rw_comm_world_rank(const rw_comm* comm, int32_t rank) {
  return rank < 0 || rank >= rw_comm_size(comm) ? -1 : unwrap(comm)->group().world_rank(rank);
}

void rw_comm_counters(const rw_comm* comm, rw_counters* counters) {
  if (comm == nullptr || counters == nullptr) return;
  rw_counters all = unwrap(comm)->counters();
  all.struct_size = counters->struct_size;
  std::memcpy(counters, &all, std::min<size_t>(all.struct_size, sizeof all));
}
