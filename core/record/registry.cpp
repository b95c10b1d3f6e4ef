#include "record/registry.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include <condition_variable>
#include <filesystem>
#include <random>

#include "platform/host_identity.hpp"
#include "platform/last_words.hpp"
#include "platform/scheduling.hpp"
#include "record/files.hpp"
#include "record/recorder.hpp"
#include "support/settings.hpp"

namespace rw::record {
namespace {

using Recorders = std::vector<std::shared_ptr<Recorder>>;

constexpr std::int64_t most_calls = 1 << 20;
constexpr std::string_view request_name = "/save";

struct Registry {
  const std::uint64_t process = [] {
    std::random_device random;
    return halves(random(), random());
  }();

  std::mutex mutex;
  std::vector<std::weak_ptr<Recorder>> all;
  // They outlive their communicators, to be saved or to learn how the process ends.
  Recorders of_latest_job;
  bool has_flusher = false;

  // Apart from the other, which is held while a file is created.
  std::mutex flush_mutex;
  std::condition_variable flush_wanted;
  bool must_flush = false;
};

Registry& registry() {
  // Never destroyed, and replaced in a forked child, to which the records do not belong.
  static Registry* state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new Registry; });
    return new Registry;
  }();
  return *state;
}

Recorders current_recorders(Registry& state) {
  const std::lock_guard lock(state.mutex);
  Recorders found;
  for (const std::weak_ptr<Recorder>& weak : state.all) {
    if (std::shared_ptr<Recorder> recorder = weak.lock()) found.push_back(std::move(recorder));
  }
  return found;
}

Word slots_from_setting() {
  const std::string text = settings::record_calls.text();
  const std::optional<std::int64_t> calls = parse_integer(text);
  if (!calls || *calls < 0 || *calls > most_calls) {
    fail(RW_ERROR_SETUP, "{} is \"{}\"; set it to a whole number up to {}, or unset it",
         settings::record_calls.name, printable(text), most_calls);
  }
  return *calls == 0 ? 0 : std::bit_ceil(std::max<Word>(static_cast<Word>(*calls), 16));
}

// The program may change its working folder later.
std::string folder_from_setting() {
  const std::string folder = settings::record_dir.text();
  std::error_code error;
  const std::string absolute =
      folder.empty() ? "" : std::filesystem::absolute(folder, error).string();
  return error ? folder : absolute;
}

// By opening it, since a network file system would answer `stat` from its cache.
std::int64_t time_of_request(const std::string& folder) {
  const Descriptor file(
      open((folder + std::string(request_name)).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts {};
  if (!file || fstat(file.get(), &facts) != 0) return 0;
  return facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec;
}

// The kernel has every word at once. This is for readers on other hosts, and for a host that dies.
void flush_on_request(Registry& state, const std::string& folder) {
  for (std::int64_t answered = 0;;) {
    std::unique_lock lock(state.flush_mutex);
    state.flush_wanted.wait_for(lock, std::chrono::seconds(2), [&] { return state.must_flush; });
    const bool has_failed = std::exchange(state.must_flush, false);
    lock.unlock();
    const std::int64_t asked = time_of_request(folder);
    if (std::exchange(answered, asked) == asked && !has_failed) continue;
    for (const std::shared_ptr<Recorder>& recorder : current_recorders(state)) {
      if (!recorder->folder().empty()) std::ignore = recorder->flush();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(200));  // failures come in bursts
  }
}

void note_ending(Ending::Kind kind, int code) {
  static constinit std::atomic<Word> noted = 0;
  noted = halves(static_cast<std::uint32_t>(kind), static_cast<std::uint32_t>(code));
  LastingMemory::for_each_kept([](void* words) {
    const Word ending = noted;
    Image::set_ending(static_cast<Word*>(words), {static_cast<Ending::Kind>(low_half(ending)),
                                                  static_cast<int>(high_half(ending)), now_ns()});
  });
}

void attend_to_files(Registry& state, const std::string& folder) {
  [[maybe_unused]] static const bool listens = [] {
    listen_for_last_words({[](int status) { note_ending(Ending::Kind::exited, status); },
                           [](int signal) { note_ending(Ending::Kind::signalled, signal); },
                           LastingMemory::replace_lost});
    return true;
  }();
  if (std::exchange(state.has_flusher, true)) return;
  start_quiet_thread("rankwise-record", [&state, folder] {
    flush_on_request(state, folder);
  }).detach();
}

History identify(const RankPlace& place, const Registry& state) {
  History identity;
  identity.job = place.job;
  identity.job_size = place.job_size;
  identity.rank = place.rank;
  identity.process = state.process;
  identity.started_ns = now_ns();
  identity.host = host_name().substr(0, header::host_bytes);
  identity.pid = getpid();
  return identity;
}

}  // namespace

std::int64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void flush_records_soon() {
  Registry& state = registry();
  const std::lock_guard lock(state.flush_mutex);
  state.must_flush = true;
  state.flush_wanted.notify_one();
}

void check_settings() { slots_from_setting(); }

std::shared_ptr<Recorder> recorder_for(const RankPlace& place) {
  const Word slots = slots_from_setting();
  if (slots == 0 || place.job_size > limits::ranks) return nullptr;
  const auto is_its = [&](const std::shared_ptr<Recorder>& recorder) {
    return recorder && recorder->identity().job == place.job &&
           recorder->identity().rank == place.rank;
  };
  Registry& state = registry();
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.all, [](const std::weak_ptr<Recorder>& weak) { return weak.expired(); });
  for (const std::weak_ptr<Recorder>& weak : state.all) {
    std::shared_ptr<Recorder> known = weak.lock();
    if (place.shares_job && is_its(known) && known->identity().job_size == place.job_size) {
      return known;
    }
  }
  const std::string folder = folder_from_setting();
  auto recorder = std::make_shared<Recorder>(identify(place, state), slots, folder);
  if (!recorder->folder().empty()) attend_to_files(state, folder);
  state.all.push_back(recorder);
  std::erase_if(state.of_latest_job, [&](const std::shared_ptr<Recorder>& other) {
    return other->identity().job != place.job || is_its(other);
  });
  state.of_latest_job.push_back(recorder);
  return recorder;
}

void save_records(const std::string& folder) {
  const std::string target = folder.empty() ? folder_from_setting() : folder;
  if (target.empty()) {
    fail(RW_ERROR_INVALID_ARGUMENT, "there is no folder to save records in; give one, or set {}",
         settings::record_dir.name);
  }
  for (const std::shared_ptr<Recorder>& recorder : current_recorders(registry())) {
    std::error_code unrelated;
    if (!std::filesystem::equivalent(recorder->folder(), target, unrelated) ||
        recorder->flush() != 0) {
      write_record(target, recorder->snapshot(0));
    }
  }
}

}  // namespace rw::record
