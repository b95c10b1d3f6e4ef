#include "system.hpp"

#include <net/if.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "error.hpp"

namespace rw::ucx_backend {
namespace {

int checked(int result) {
  if (result >= 0) return result;
  throw Error(RW_ERROR_SETUP,
              "the UCX plugin cannot open a descriptor: " + std::generic_category().message(errno) +
                  "; close unused communicators, or raise `ulimit -n`");
}

std::vector<int> own_segments() {
  std::vector<int> ids;
  shm_info all{};
  const int last = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&all));
  for (int slot = 0; slot <= last; ++slot) {
    shmid_ds segment{};
    const int id = shmctl(slot, SHM_STAT, &segment);
    if (id >= 0 && segment.shm_cpid == getpid()) ids.push_back(id);
  }
  return ids;
}

}  // namespace

void require_descriptors(int count) {
  std::vector<Descriptor> trial;
  trial.reserve(count);
  while (std::ssize(trial) < count) {
    const int opened = eventfd(0, EFD_CLOEXEC);
    if (opened < 0) {
      const int cause = errno;
      trial.clear();  // reporting may need some, as it does under a sanitizer
      errno = cause;
    }
    trial.emplace_back(opened);
  }
}

Descriptor::Descriptor(int number) : number_(checked(number)) {}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Bell::Bell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Bell::ring() const { eventfd_write(event_.get(), 1); }

void Bell::silence() const {
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

DescriptorSet::DescriptorSet() : set_(epoll_create1(EPOLL_CLOEXEC)) {}

void DescriptorSet::add(int member, int label) {
  epoll_event event{EPOLLIN, {.fd = label}};
  checked(epoll_ctl(set_.get(), EPOLL_CTL_ADD, member, &event));
}

void DescriptorSet::remove(int member) { epoll_ctl(set_.get(), EPOLL_CTL_DEL, member, nullptr); }

int DescriptorSet::ready() const {
  epoll_event event{};
  return epoll_wait(set_.get(), &event, 1, 0) == 1 ? event.data.fd : -1;
}

void ExitWatch::add(int pid, int rank) {
  const auto process = static_cast<int>(syscall(SYS_pidfd_open, pid, 0));
  if (process < 0 && errno != EMFILE && errno != ENFILE) return;
  watched_.push_back({Descriptor(process), rank});
  set_.add(process, static_cast<int>(watched_.size() - 1));
}

int ExitWatch::take_ended() {
  const int index = set_.ready();
  if (index < 0) return -1;
  set_.remove(watched_[index].process.get());
  return watched_[index].rank;
}

SignalsBlocked::SignalsBlocked() {
  sigset_t blocked;
  sigfillset(&blocked);
  // Blocking a fault would only bypass the host's crash handler.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

SegmentsKeptPrivate::SegmentsKeptPrivate() : before_(own_segments()) {}

SegmentsKeptPrivate::~SegmentsKeptPrivate() {
  for (const int id : own_segments()) {
    shmid_ds segment{};
    if (std::ranges::count(before_, id) > 0 || shmctl(id, IPC_STAT, &segment) != 0) continue;
    segment.shm_perm.mode = S_IRUSR | S_IWUSR;
    shmctl(id, IPC_SET, &segment);
  }
}

unsigned wait_readable(std::initializer_list<int> descriptors, Clock::duration limit) {
  std::array<pollfd, 4> entries{};
  nfds_t count = 0;
  for (const int descriptor : descriptors) entries.at(count++) = {descriptor, POLLIN, 0};
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec span{seconds.count(), std::chrono::nanoseconds(limit - seconds).count()};
  if (ppoll(entries.data(), count, limit == no_limit ? nullptr : &span, nullptr) <= 0) return 0;
  unsigned readable = 0;
  for (nfds_t i = 0; i < count; ++i) readable |= (entries[i].revents != 0 ? 1U : 0U) << i;
  return readable;
}

std::string kernel_identity() {
  std::string boot;
  if (std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) return boot;
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string process_numbering() {
  struct stat space {};
  if (stat("/proc/self/ns/pid", &space) != 0) return "";
  return kernel_identity() + "/" + std::to_string(space.st_ino);
}

bool has_rdma_device() {
  std::error_code no_folder;
  return !std::filesystem::is_empty("/sys/class/infiniband", no_folder) && !no_folder;
}

void require_interface(const std::string& name) {
  if (if_nametoindex(name.c_str()) != 0) return;
  std::string known;
  if (struct if_nameindex* all = if_nameindex()) {
    for (const auto* one = all; one->if_name != nullptr; ++one) {
      known += (known.empty() ? "" : ", ") + std::string(one->if_name);
    }
    if_freenameindex(all);
  }
  throw Error(RW_ERROR_SETUP, "this host has no network interface \"" + name +
                                  "\"; set RANKWISE_INTERFACE to one of: " + known);
}

}  // namespace rw::ucx_backend
