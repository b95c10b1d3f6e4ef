#include <mutex>
#include <unordered_map>

#include "rendezvous/deadline.hpp"
#include "rendezvous/store_file.hpp"
#include "rendezvous/stores.hpp"
#include "rendezvous/wire.hpp"

namespace rw {
namespace {

// FNV-1a.
std::uint32_t checksum(std::string_view key, std::string_view value) {
  std::uint32_t hash = 2166136261U ^ static_cast<std::uint32_t>(key.size());
  for (const std::string_view part : {key, value}) {
    for (const char byte : part) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  }
  return hash;
}

using Values = std::unordered_map<std::string, std::string>;

// The file is a log of `set` messages, each with its checksum for an id. False if it is corrupt.
bool replay(std::string_view log, Values& values) {
  while (!log.empty()) {
    const wire::Parsed parsed = wire::parse(log);
    if (!parsed.message) return false;
    const wire::Message& entry = *parsed.message;
    if (entry.kind != wire::Kind::set || entry.id != checksum(entry.key, entry.value)) return false;
    values[std::string(entry.key)] = entry.value;
    log.remove_prefix(parsed.size);
  }
  return true;
}

bool is_intact(std::string_view log) {
  Values values;
  return replay(log, values);
}

class FileStore final : public Store {
 public:
  FileStore(const std::string& path, std::chrono::nanoseconds patience)
      : file_(path, patience, is_intact) {}

  void set(const std::string& key, std::string_view value) override {
    const std::lock_guard guard(mutex_);
    const StoreFile::Lock lock(file_);
    catch_up(lock);
    write(key, value, lock);
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::nanoseconds timeout) override {
    const Deadline deadline(timeout);
    for (Backoff backoff;; backoff.pause(deadline)) {
      const std::lock_guard guard(mutex_);
      catch_up(StoreFile::Lock(file_));
      if (const auto found = values_.find(key); found != values_.end()) return found->second;
      if (deadline.passed()) return std::nullopt;
    }
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override {
    const std::lock_guard guard(mutex_);
    const StoreFile::Lock lock(file_);
    catch_up(lock);
    const auto found = values_.find(key);
    std::string counter = found == values_.end() ? "" : found->second;
    const auto sum = wire::add_to(counter, amount);
    if (!sum) wire::refuse_add(key);
    if (amount != 0) write(key, counter, lock);
    return *sum;
  }

 private:
  void catch_up(const StoreFile::Lock& lock) {
    if (!replay(file_.read_news(lock), values_)) file_.fail_as_corrupt();
  }

  void write(const std::string& key, std::string_view value, const StoreFile::Lock& lock) {
    wire::check_sizes(key, value);
    std::string bytes;
    wire::append(bytes, {wire::Kind::set, checksum(key, value), key, value});
    file_.append(bytes, lock);
    values_[key] = value;
  }

  std::mutex mutex_;
  StoreFile file_;
  Values values_;
};

}  // namespace

std::shared_ptr<Store> open_file_store(const std::string& path, std::chrono::nanoseconds patience) {
  return std::make_shared<FileStore>(path, patience);
}

}  // namespace rw
