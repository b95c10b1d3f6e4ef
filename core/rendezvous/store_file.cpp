#include "rendezvous/store_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "rendezvous/deadline.hpp"
#include "rendezvous/wire.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

constexpr std::string_view magic = "rankwise file store 1\n";
constexpr off_t largest_file = wire::store_capacity;

// Two locks are needed on one file, so they are on byte ranges. They belong to the open file, not
// the process, so that threads can stand for processes; the kernel drops those of a killed one.
enum LockedByte : off_t {
  turn_byte = 0,     // exclusive, around each read or write
  presence_byte = 1  // shared, by everyone who has the store open
};

struct flock lock_on(LockedByte byte, short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

bool set_lock(const Descriptor& file, LockedByte byte, short type) {
  struct flock lock = lock_on(byte, type);
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

bool write_at(const Descriptor& file, off_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
    offset += count;
  }
  return true;
}

// Fewer bytes at the end of the file or on an error.
std::string read_at(const Descriptor& file, off_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  std::size_t filled = 0;
  while (filled < size) {
    const ssize_t count =
        pread(file.get(), &bytes[filled], size - filled, offset + static_cast<off_t>(filled));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    filled += static_cast<std::size_t>(count);
  }
  bytes.resize(filled);
  return bytes;
}

[[noreturn]] void refuse(const std::string& path, std::string_view problem) {
  fail(RW_ERROR_SETUP,
       "cannot use {} as the store: it {}, and was left as it is; give a path where nothing exists "
       "yet",
       printable(path), problem);
}

}  // namespace

StoreFile::Lock::Lock(StoreFile& file) : file_(file) {
  const Deadline deadline(file.patience_);
  for (Backoff backoff; !set_lock(file.file_, turn_byte, F_WRLCK); backoff.pause(deadline)) {
    if (errno != EAGAIN && errno != EACCES && errno != EINTR) file.fail_to("lock");
    if (deadline.passed()) {
      fail(RW_ERROR_TIMEOUT,
           "the store {} has been locked for {}; check whether a process of the job is stopped",
           printable(file.path_), describe_duration(file.patience_));
    }
  }
}

StoreFile::Lock::~Lock() { set_lock(file_.file_, turn_byte, F_UNLCK); }

StoreFile::StoreFile(std::string path, std::chrono::nanoseconds patience, IsIntact is_intact)
    : path_(std::move(path)), patience_(patience), is_intact_(is_intact), read_to_(magic.size()) {
  // The program may change its folder before the file is removed.
  std::error_code error;
  if (const auto absolute = std::filesystem::absolute(path_, error); !error) path_ = absolute;
  // Each fails only if another process has just removed or created the file.
  while (!open_existing() && !create()) {
  }
}

StoreFile::~StoreFile() {
  if (getpid() != owner_) return;
  try {
    const Lock lock(*this);
    set_lock(file_, presence_byte, F_UNLCK);
    if (!has_other_users() && holds_only_the_store() && is_still_at_path()) unlink(path_.c_str());
  } catch (const std::exception&) {
    // The file stays, and the next job is told that it is stale.
  }
}

// The file appears complete and with a user, so nobody takes it for foreign or stale.
bool StoreFile::create() {
  std::string draft = path_ + ".XXXXXX";
  file_ = Descriptor(mkostemp(draft.data(), O_CLOEXEC));
  if (!file_) fail_to("create");
  const bool created = write_at(file_, 0, magic) && set_lock(file_, presence_byte, F_RDLCK) &&
                       link(draft.c_str(), path_.c_str()) == 0;
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  if (!created && error != EEXIST) fail_to("create");
  return created;
}

bool StoreFile::open_existing() {
  struct stat status {};
  if (lstat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    refuse(path_, S_ISDIR(status.st_mode) ? "is a folder" : "is not a regular file");
  }
  file_ = Descriptor(open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file_ && errno == ENOENT) return false;
  if (!file_ || fstat(file_.get(), &status) != 0) fail_to("open");
  if (read_at(file_, 0, magic.size()) != magic) refuse(path_, "is not a Rankwise store");
  if (status.st_uid != geteuid()) refuse(path_, "belongs to another user");

  const Lock lock(*this);
  if (!is_still_at_path()) return false;
  if (!has_other_users()) {
    fail(RW_ERROR_SETUP,
         "the store {} is stale: no process has it open, so a job that was killed or did not close "
         "its communicators left it; delete it, or give another path",
         printable(path_));
  }
  if (!set_lock(file_, presence_byte, F_RDLCK)) fail_to("lock");
  return true;
}

std::string StoreFile::read_news(const Lock& /*held*/) {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) fail_to("read");
  if (corrupt_ || status.st_size < read_to_ || status.st_size > largest_file) fail_as_corrupt();
  const auto size = static_cast<std::size_t>(status.st_size - read_to_);
  std::string news = read_at(file_, read_to_, size);
  if (news.size() != size) fail_to("read");
  read_to_ = status.st_size;
  return news;
}

void StoreFile::append(std::string_view bytes, const Lock& /*held*/) {
  const off_t end = read_to_ + static_cast<off_t>(bytes.size());
  errno = EFBIG;
  if (end > largest_file || !write_at(file_, read_to_, bytes)) {
    const int error = errno;
    corrupt_ = ftruncate(file_.get(), read_to_) != 0;
    errno = error;
    fail_to("write");
  }
  read_to_ = end;
}

void StoreFile::fail_as_corrupt() {
  corrupt_ = true;
  fail(RW_ERROR_SETUP,
       "the store {} is corrupt: something else wrote to it, or a process was killed while "
       "writing; delete it and start the job again",
       printable(path_));
}

bool StoreFile::is_still_at_path() const {
  struct stat ours {};
  struct stat named {};
  return fstat(file_.get(), &ours) == 0 && lstat(path_.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

bool StoreFile::holds_only_the_store() const {
  struct stat status {};
  if (corrupt_ || fstat(file_.get(), &status) != 0 || status.st_size > largest_file) return false;
  const std::string contents = read_at(file_, 0, static_cast<std::size_t>(status.st_size));
  return contents.starts_with(magic) && is_intact_(std::string_view(contents).substr(magic.size()));
}

bool StoreFile::has_other_users() const {
  struct flock lock = lock_on(presence_byte, F_WRLCK);
  if (fcntl(file_.get(), F_OFD_GETLK, &lock) != 0) fail_to("lock");
  return lock.l_type != F_UNLCK;
}

void StoreFile::fail_to(std::string_view action) const {
  const std::string reason = error_text();
  fail(RW_ERROR_SETUP,
       "cannot {} the store {}: {}; give a path in a folder that every process can write, on a "
       "file system with locks and hard links, or use a tcp:// store",
       action, printable(path_), reason);
}

}  // namespace rw
