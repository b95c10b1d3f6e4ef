#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>

namespace rw {

/// An environment variable. The readers throw a `Failure` that names it if its value is malformed.
struct Setting {
  const char* name;
  const char* fallback;
  const char* help;

  /// Its value, or the fallback if it is unset or empty.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::chrono::nanoseconds duration() const;
  [[nodiscard]] std::optional<int> positive_integer() const;
};

namespace settings {

inline constexpr Setting backend{"RANKWISE_BACKEND", "gloo",
                                 "The backend plugin: a name, in any letter case, or a path."};
inline constexpr Setting plugin_path{
    "RANKWISE_PLUGIN_PATH", "",
    "Folders searched for plugins before the library's own, separated by colons."};
inline constexpr Setting store{"RANKWISE_STORE", "",
                               "Where processes meet: tcp://HOST:PORT or file://PATH. By default "
                               "MASTER_ADDR and MASTER_PORT, or what the launcher implies."};
inline constexpr Setting store_hosted{
    "RANKWISE_STORE_HOSTED", "0", "1 if the launcher serves the TCP store; else process 0 does."};
inline constexpr Setting devices{"RANKWISE_DEVICES", "",
                                 "How many devices this node has, for backends that cannot count "
                                 "them. By default one a process."};
inline constexpr Setting network_interface{
    "RANKWISE_INTERFACE", "",
    "The network interface to listen on. By default loopback "
    "on one host, else the one that leads to the store."};
inline constexpr Setting token{"RANKWISE_TOKEN", "",
                               "A secret that the job's processes share. If it is set, Rankwise's "
                               "listeners admit only those who hold it."};
inline constexpr Setting connect_timeout{"RANKWISE_CONNECT_TIMEOUT", "60s",
                                         "How long opening waits for the other processes."};
inline constexpr Setting timeout{"RANKWISE_TIMEOUT", "10m",
                                 "How long a wait lasts before the communicator is aborted."};
inline constexpr Setting watchdog{
    "RANKWISE_WATCHDOG", "5s",
    "How long a call is pending before the ranks look into why. 0 turns the watchdog off."};
inline constexpr Setting checks{"RANKWISE_CHECKS", "1",
                                "0 stops ranks from comparing their calls."};
inline constexpr Setting record_dir{
    "RANKWISE_RECORD_DIR", "",
    "A folder in which each rank keeps the record of its recent calls, for `rankwise replay`."};
inline constexpr Setting record_calls{
    "RANKWISE_RECORD_CALLS", "4096",
    "How many calls a rank's record holds. 0 turns the recorder off, and the watchdog with it."};
inline constexpr Setting compose{
    "RANKWISE_COMPOSE", "0", "1 builds every collective from send and recv, even a native one."};
inline constexpr Setting reproducible{
    "RANKWISE_REPRODUCIBLE", "0",
    "1 gives floating-point reductions the same bits on ucx, gloo and the simulator, at any size."};
inline constexpr Setting nccl_share_gpu{
    "RANKWISE_NCCL_SHARE_GPU", "0",
    "For tests: 1 lets NCCL ranks share a GPU, by passing each process off as a host of its own."};
inline constexpr Setting standin_nccl_version{"RANKWISE_STANDIN_NCCL_VERSION", "2.28.9",
                                              "The version that the stand-in NCCL claims."};
inline constexpr Setting standin_memory{"RANKWISE_STANDIN_MEMORY", "80G",
                                        "The memory of each stand-in GPU."};
inline constexpr Setting standin_fail_init{"RANKWISE_STANDIN_FAIL_INIT", "",
                                           "A rank that fails to connect to the stand-in NCCL."};
inline constexpr Setting debug{"RANKWISE_DEBUG", "0", "1 prints plugins' debug messages."};
inline constexpr Setting sim_socket{
    "RANKWISE_SIM_SOCKET", "",
    "Set by `rankwise sim`: the simulator's socket. While it is set, every backend is simulated."};

// What `rankwise sim` tells its own processes. They are not for users, so `all` leaves them out.
inline constexpr Setting sim_origin{"RANKWISE_SIM_ORIGIN", "0",
                                    "Which of the launched processes this is, or descends from."};
inline constexpr Setting sim_seed{"RANKWISE_SIM_SEED", "",
                                  "Seeds a Python process's generators and string hashing."};
inline constexpr Setting standin_socket{
    "RANKWISE_STANDIN_SOCKET", "", "Where the stand-in NCCL and CUDA runtime send their calls."};
inline constexpr Setting standin_lines{"RANKWISE_STANDIN_LINES", "",
                                       "If set, they look up the line of each call."};
inline constexpr Setting fork_plan{"RANKWISE_FORK_PLAN", "",
                                   "The descriptor that lists the processes for this one to fork."};
inline constexpr Setting fork_server{"RANKWISE_FORK_SERVER", "",
                                     "The socket on which this process is asked to fork others."};
inline constexpr Setting sim_filling{"RANKWISE_SIM_FILLING", "",
                                     "What fresh memory holds instead of a mark."};

inline constexpr std::array all{&backend,
                                &plugin_path,
                                &store,
                                &store_hosted,
                                &devices,
                                &network_interface,
                                &token,
                                &connect_timeout,
                                &timeout,
                                &watchdog,
                                &checks,
                                &record_dir,
                                &record_calls,
                                &compose,
                                &reproducible,
                                &nccl_share_gpu,
                                &standin_nccl_version,
                                &standin_memory,
                                &standin_fail_init,
                                &debug,
                                &sim_socket};

}  // namespace settings
}  // namespace rw
