#include "process/window.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

namespace rw::sim {
namespace {

// Only the pages that are touched take memory, and those past the first part are given back.
constexpr std::size_t capacity = std::size_t{1} << 30;
constexpr std::size_t kept = std::size_t{64} << 20;
constexpr std::size_t least_shared = std::size_t{32} << 10;

/// Which of a message's payloads has its bytes in the window, after those of the one before.
struct Shared {
  std::uint64_t index = 0;
  std::uint64_t size = 0;
};

template <class Archive>
void fields(Archive& archive, Shared& shared) {
  archive(shared.index, shared.size);
}

std::size_t payload_count(const Request& request) {
  const auto* issue = std::get_if<Issue>(&request);
  return issue != nullptr ? issue->submissions.size() : 0;
}

std::size_t payload_count(const Answer& answer) { return answer.reply.deliveries.size(); }

SharedPayload& payload_of(Request& request, std::size_t index) {
  return std::get<Issue>(request).submissions[index].input;
}

SharedPayload& payload_of(Answer& answer, std::size_t index) {
  return answer.reply.deliveries[index].output;
}

// Otherwise each large payload gets fresh pages from the system, at several times a copy's cost.
void keep_freed_memory() {
  [[maybe_unused]] static const bool is_set =
      mallopt(M_MMAP_THRESHOLD, 32 << 20) != 0 && mallopt(M_TRIM_THRESHOLD, 256 << 20) != 0;
}

std::shared_ptr<Payload> marks_of(const Payload& payload) {
  auto bare = make_payload();
  bare->marks = payload.marks;
  return bare;
}

}  // namespace

Descriptor Window::create() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < capacity) return {};
  Descriptor memory(memfd_create("rankwise-payloads", MFD_CLOEXEC));
  return memory && ftruncate(memory.get(), capacity) == 0 ? std::move(memory) : Descriptor();
}

Descriptor Window::borrow(int pid, int descriptor) {
  const std::string path = fmt::format("/proc/{}/fd/{}", pid, descriptor);
  return Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
}

Window::Window(const Descriptor& memory) {
  struct stat file {};
  if (fstat(memory.get(), &file) != 0 || file.st_size != capacity || file.st_nlink != 0) return;
  void* bytes = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (bytes == MAP_FAILED) return;
  madvise(bytes, capacity, MADV_DONTDUMP);
  bytes_.reset(static_cast<std::byte*>(bytes));
}

void Window::Unmap::operator()(std::byte* bytes) const { munmap(bytes, capacity); }

template <class Message>
std::string Window::pack(Message message) {
  std::vector<Shared> parts;
  std::size_t used = 0;
  for (std::size_t index = 0; bytes_ && index < payload_count(message); ++index) {
    SharedPayload& payload = payload_of(message, index);
    const std::size_t size = payload ? payload->bytes.size() : 0;
    if (size < least_shared || size > capacity - used) continue;
    keep_freed_memory();
    std::memcpy(bytes_.get() + used, payload->bytes.data(), size);
    used += size;
    parts.push_back({index, size});
    payload = marks_of(*payload);
  }
  return encode(message, parts);
}

template <class Message>
Message Window::unpack(const std::string& packed) {
  WireReader reader(packed);
  auto message = reader.read<Message>();
  std::size_t used = 0;
  for (const Shared& part : reader.read<std::vector<Shared>>()) {
    if (!bytes_ || part.index >= payload_count(message) || !payload_of(message, part.index) ||
        part.size > capacity - used) {
      fail(RW_ERROR_BACKEND, "a message from another process names data that it does not have");
    }
    SharedPayload& payload = payload_of(message, part.index);
    keep_freed_memory();
    const std::shared_ptr<Payload> whole = marks_of(*payload);
    whole->bytes.append(bytes_.get() + used, bytes_.get() + used + part.size);
    used += part.size;
    payload = whole;
  }
  if (used > kept) madvise(bytes_.get() + kept, capacity - kept, MADV_REMOVE);
  return message;
}

template std::string Window::pack(Request);
template std::string Window::pack(Answer);
template Request Window::unpack(const std::string&);
template Answer Window::unpack(const std::string&);

}  // namespace rw::sim
