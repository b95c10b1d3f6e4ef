#include "platform/lasting_memory.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <mutex>
#include <new>

namespace rw {
namespace {

// A plain table, since signal handlers read it.
constinit std::array<std::atomic<LastingMemory*>, 4096> kept{};

std::size_t in_whole_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

bool map_at(char* at, std::size_t bytes, int flags, int file = -1, std::size_t offset = 0) {
  return mmap(at, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file,
              static_cast<off_t>(offset)) != MAP_FAILED;
}

// Takes the disk's space now, since a store into a hole of a full disk is a bus error.
int allocate(int file, std::size_t from, std::size_t to) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && to > limit.rlim_cur) return EFBIG;  // or a signal
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(file, static_cast<off_t>(from), static_cast<off_t>(to - from));
  }
  return error;
}

struct flock whole_file() {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  return lock;
}

}  // namespace

LastingMemory::LastingMemory(std::size_t most_bytes) : most_bytes_(in_whole_pages(most_bytes)) {
  void* reserved = mmap(nullptr, most_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(reserved);
}

LastingMemory::~LastingMemory() {
  for (auto entry = kept.begin(); file_ && entry != kept.end(); ++entry) {
    if (*entry == this) *entry = nullptr;
  }
  munmap(data_, most_bytes_);
}

bool LastingMemory::keep_in(Descriptor file) {
  static std::once_flag once;
  std::call_once(once, [] {
    // A child that kept the file open would keep its lock, and so its parent would seem alive.
    pthread_atfork(nullptr, nullptr, [] {
      for (auto& entry : kept) {
        if (entry != nullptr) entry.exchange(nullptr)->file_.reset();
      }
    });
  });
  file_ = std::move(file);
  for (auto& entry : kept) {
    LastingMemory* none = nullptr;
    if (entry.compare_exchange_strong(none, this)) break;
  }
  struct flock lock = whole_file();
  return fcntl(file_.get(), F_OFD_SETLK, &lock) == 0;
}

bool LastingMemory::grow_to(std::size_t bytes) {
  const std::size_t from = size_;
  const std::size_t to = in_whole_pages(bytes);
  if (to <= from) return true;
  if (to > most_bytes_) return false;
  if (file_ && file_error_ == 0) {
    file_error_ = allocate(file_.get(), from, to);
    if (file_error_ == 0 && !map_at(data_ + from, to - from, MAP_SHARED, file_.get(), from)) {
      file_error_ = errno;
    }
  }
  if (file_ && file_error_ == 0) {
    madvise(data_ + from, to - from, MADV_DONTFORK);
  } else if (!map_at(data_ + from, to - from, MAP_PRIVATE | MAP_ANONYMOUS)) {
    return false;
  }
  size_ = to;
  return true;
}

int LastingMemory::flush() const {
  if (file_error_ != 0) return file_error_;
  return fdatasync(file_.get()) == 0 ? 0 : errno;
}

void LastingMemory::for_each_kept(void (*visit)(void* data)) {
  for (const LastingMemory* memory : kept) {
    if (memory != nullptr && memory->size_ > 0) visit(memory->data_);
  }
}

bool LastingMemory::replace_lost(const void* address) {
  for (LastingMemory* memory : kept) {
    if (memory == nullptr || address < memory->data_ || address >= memory->data_ + memory->size_) {
      continue;
    }
    memory->file_error_ = EIO;
    return map_at(memory->data_, memory->size_, MAP_PRIVATE | MAP_ANONYMOUS);
  }
  return false;
}

bool is_kept_by_a_process(const Descriptor& file) {
  struct flock lock = whole_file();
  lock.l_type = F_RDLCK;
  return fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace rw
