#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <optional>

#include "rendezvous/rendezvous.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

// The names of two variables: an index, and the count that it is below.
struct Numbering {
  const char* index;
  const char* count;
};

struct Launcher {
  Numbering job;
  Numbering node;
};

// Innermost first: torchrun and mpirun are often started under Slurm, whose variables then remain.
constexpr std::array<Launcher, 4> launchers{{
    {{"RANK", "WORLD_SIZE"}, {"LOCAL_RANK", "LOCAL_WORLD_SIZE"}},
    {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"}},
    {{"PMI_RANK", "PMI_SIZE"}, {"MPI_LOCALRANKID", "MPI_LOCALNRANKS"}},
    {{"SLURM_PROCID", "SLURM_NTASKS"}, {"SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"}},
}};
constexpr const Launcher& slurm = launchers.back();

struct Position {
  int index;
  int count;
};

std::string_view variable(const char* name) { return or_empty(std::getenv(name)); }

bool is_set(const char* name) { return !variable(name).empty(); }

int number(const char* name, int least) {
  const auto value = parse_integer(variable(name));
  if (!value || *value < least || *value > std::numeric_limits<int>::max()) {
    fail(RW_ERROR_SETUP, "{} is \"{}\"; set it to a whole number, {} or more, that fits an int",
         name, printable(variable(name)), least);
  }
  return static_cast<int>(*value);
}

// False if neither is set.
bool both_set(Numbering names) {
  const bool has_index = is_set(names.index);
  if (has_index != is_set(names.count)) {
    fail(RW_ERROR_SETUP, "{} is set but {} is not; set both, or neither",
         has_index ? names.index : names.count, has_index ? names.count : names.index);
  }
  return has_index;
}

Position position_below(Numbering names, int count) {
  const int index = number(names.index, 0);
  if (index >= count) {
    fail(RW_ERROR_SETUP, "{} is {} but {} gives {} {}; number them from 0 to {}", names.index,
         index, names.count, count, count == 1 ? "process" : "processes", count - 1);
  }
  return {index, count};
}

std::optional<Position> read_position(Numbering names) {
  if (!both_set(names)) return std::nullopt;
  return position_below(names, number(names.count, 1));
}

// Slurm lists every node's count, as in "2(x3),1" for three nodes of two tasks and then one of one.
int tasks_on_this_node(const char* list_name) {
  const int this_node = is_set("SLURM_NODEID") ? number("SLURM_NODEID", 0) : 0;
  std::int64_t nodes_before = this_node;
  for (const std::string& item : split(variable(list_name), ',')) {
    const std::size_t mark = item.ends_with(')') ? item.find("(x") : std::string::npos;
    const auto tasks = parse_integer(item.substr(0, mark));
    const std::optional<std::int64_t> nodes =
        mark == std::string::npos ? 1
                                  : parse_integer(item.substr(mark + 2, item.size() - mark - 3));
    if (!tasks || !nodes || *tasks < 1 || *nodes < 1 || *tasks > std::numeric_limits<int>::max()) {
      break;
    }
    if (nodes_before < *nodes) return static_cast<int>(*tasks);
    nodes_before -= *nodes;
  }
  fail(RW_ERROR_SETUP,
       "{} is \"{}\", which gives no count for node {} (SLURM_NODEID); set it to a list such as "
       "2(x3),1",
       list_name, printable(variable(list_name)), this_node);
}

std::optional<Position> read_node_position(const Launcher& launcher) {
  Numbering names = launcher.node;
  if (&launcher == &slurm && !is_set(names.count)) names.count = "SLURM_TASKS_PER_NODE";
  if (is_set(names.index) && !is_set(names.count)) return Position{number(names.index, 0), 0};
  if (&launcher != &slurm) return read_position(names);
  if (!both_set(names)) return std::nullopt;
  return position_below(names, tasks_on_this_node(names.count));
}

// The shells of salloc and sbatch get some of srun's variables, though they are no task of a step.
bool in_slurm_shell() {
  constexpr std::int64_t first_special_step = 0xFFFFFFF0;
  const auto step = parse_integer(variable("SLURM_STEP_ID"));
  return is_set("SLURM_JOB_ID") && (!step || *step < 0 || *step >= first_special_step);
}

bool number_alike(const Launcher& one, const Launcher& other) {
  return variable(one.job.index) == variable(other.job.index) &&
         variable(one.job.count) == variable(other.job.count);
}

// After `RANK=$SLURM_PROCID`, only the outer launcher knows the place on the node.
Position position_on_node(const Launcher& launcher, int processes) {
  std::optional<Position> only_index;
  for (const Launcher& source : launchers) {
    const auto on_node = number_alike(source, launcher) ? read_node_position(source) : std::nullopt;
    if (!on_node) continue;
    if (const int least = std::max(on_node->count - 1, on_node->index); least >= processes) {
      fail(RW_ERROR_SETUP, "{} puts {} processes on this node, but {} is {}; correct one of them",
           on_node->count > 0 ? source.node.count : source.node.index, std::int64_t{least} + 1,
           launcher.job.count, processes);
    }
    if (on_node->count > 0 && (!only_index || only_index->index == on_node->index)) return *on_node;
    if (!only_index) only_index = on_node;
  }
  return processes == 1 ? Position{0, 1} : only_index.value_or(Position{0, 1});
}

int own_devices(const Launcher& launcher) {
  if (!number_alike(slurm, launcher)) return 0;
  const std::string_view request = variable("SLURM_GPUS_PER_TASK");  // "2" or "a100:2"
  const auto count = parse_integer(request.substr(request.rfind(':') + 1));
  return static_cast<int>(std::clamp<std::int64_t>(count.value_or(0), 0, 1 << 20));
}

}  // namespace

ProcessPlace place_from_environment() {
  for (const Launcher& launcher : launchers) {
    if (&launcher == &slurm && in_slurm_shell()) continue;
    const auto in_job = read_position(launcher.job);
    if (!in_job) continue;
    const Position on_node = position_on_node(launcher, in_job->count);
    return {in_job->index, in_job->count, on_node.index, on_node.count, own_devices(launcher)};
  }
  if (const auto on_node = read_node_position(launchers.front()); on_node && on_node->count > 1) {
    fail(RW_ERROR_SETUP, "LOCAL_WORLD_SIZE is {} but RANK and WORLD_SIZE are not set; set them too",
         on_node->count);
  }
  if (is_set("LOCAL_RANK") && number("LOCAL_RANK", 0) > 0) {
    fail(RW_ERROR_SETUP, "LOCAL_RANK is {} but RANK and WORLD_SIZE are not set; set them too",
         number("LOCAL_RANK", 0));
  }
  return {};
}

}  // namespace rw
