// What the plugin needs of Linux.
#pragma once

#include <chrono>
#include <csignal>
#include <initializer_list>
#include <string>
#include <vector>

namespace rw::ucx_backend {

using Clock = std::chrono::steady_clock;

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Throws if `number` is a system call's failure.
  explicit Descriptor(int number);
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept;

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

/// Throws unless the process can open `count` more descriptors.
void require_descriptors(int count);

/// Readable from `ring` until `silence`.
class Bell {
 public:
  Bell();

  void ring() const;
  void silence() const;
  [[nodiscard]] int descriptor() const { return event_.get(); }

 private:
  Descriptor event_;
};

/// Readable while one of its members is.
class DescriptorSet {
 public:
  DescriptorSet();

  void add(int member, int label = 0);
  void remove(int member);
  /// The label of a readable member, or -1.
  [[nodiscard]] int ready() const;
  [[nodiscard]] int descriptor() const { return set_.get(); }

 private:
  Descriptor set_;
};

/// Notices that processes of this host end, even before their parents reap them.
class ExitWatch {
 public:
  /// Does nothing where the kernel cannot watch a process.
  void add(int pid, int rank);
  /// A rank whose process has ended, each once, or -1.
  int take_ended();
  [[nodiscard]] int descriptor() const { return set_.descriptor(); }

 private:
  struct Watched {
    Descriptor process;
    int rank;
  };

  DescriptorSet set_;
  std::vector<Watched> watched_;
};

/// Threads that start while one exists take none of the host program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

/// UCX lets the user's whole group read and write its System V segments. Those that this process
/// creates while one of these exists are then closed to all but the user.
class SegmentsKeptPrivate {
 public:
  SegmentsKeptPrivate();
  ~SegmentsKeptPrivate();
  SegmentsKeptPrivate(const SegmentsKeptPrivate&) = delete;
  SegmentsKeptPrivate& operator=(const SegmentsKeptPrivate&) = delete;

 private:
  std::vector<int> before_;
};

inline constexpr Clock::duration no_limit = Clock::duration::max();

/// Sleeps until one of up to four descriptors is readable, skipping negative ones. Bit i of the
/// result says that the i-th is.
unsigned wait_readable(std::initializer_list<int> descriptors, Clock::duration limit);

/// Equal for processes under one kernel.
std::string kernel_identity();

/// Equal for processes that know each other by the same numbers. Empty if that cannot be seen.
std::string process_numbering();

bool has_rdma_device();

/// Throws, with the ones that exist, unless there is a network interface of this name.
void require_interface(const std::string& name);

}  // namespace rw::ucx_backend
