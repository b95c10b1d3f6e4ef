#include "rendezvous/venue.hpp"

#include <unistd.h>

#include <cstdlib>

#include "rendezvous/pmix.hpp"
#include "support/failure.hpp"
#include "support/hash.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

// Below the ports that Linux hands out, and PyTorch's usual ones.
constexpr int first_derived_port = 15000;
constexpr int derived_ports = 14000;

std::string variable(const char* name) { return std::string(or_empty(std::getenv(name))); }

// Nothing if the variables are malformed, which is no concern of a program that gave its own place.
std::optional<ProcessPlace> launched_place() {
  try {
    return place_from_environment();
  } catch (const Failure&) {
    return std::nullopt;
  }
}

std::string slurm_host_of_process_0() {
  const std::string list = variable("SLURM_STEP_NODELIST");
  if (auto host = first_slurm_host(list)) return *host;
  fail(RW_ERROR_SETUP,
       "SLURM_STEP_NODELIST is \"{}\", which names no host; set MASTER_ADDR to that of process 0",
       printable(list));
}

struct LaunchedJob {
  std::string identity;
  std::string (*host_of_process_0)();
};

// The run of mpirun or srun whose processes are this job's, if there is one.
std::optional<LaunchedJob> launched_job(const ProcessPlace& place) {
  const auto numbers = [&](const char* index, const char* count) {
    return parse_integer(variable(index)) == place.index &&
           parse_integer(variable(count)) == place.count;
  };
  if (numbers("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) {
    // Open MPI 4 has only 16 bits of its own in the name, but gives each job a random key.
    const std::string identity =
        variable("PMIX_NAMESPACE") + variable("OMPI_MCA_orte_precondition_transports");
    if (!identity.empty()) return LaunchedJob{identity, pmix_host_of_process_0};
  }
  if (numbers("SLURM_PROCID", "SLURM_NTASKS") && !variable("SLURM_STEP_ID").empty()) {
    return LaunchedJob{variable("SLURM_JOB_ID") + "." + variable("SLURM_STEP_ID"),
                       slurm_host_of_process_0};
  }
  return std::nullopt;
}

Venue named_venue(const JoinRequest& request) {
  const std::string setting = settings::store.text();
  const bool by_program = !request.store_url.empty();
  // The launcher serves the store that it named, and not one that the program chose.
  const bool hosted = settings::store_hosted.flag() &&
                      (!by_program || setting.empty() || request.store_url == setting);
  return {by_program ? parse_store_url(request.store_url, "the store's URL")
                     : parse_store_url(setting, settings::store.name),
          hosted ? Venue::Server::launcher : Venue::Server::process_0};
}

// `master` has what the user gave of the address; the launcher's job gives the rest.
Venue derived_venue(Endpoint master, const LaunchedJob& job, bool is_one_node) {
  const std::uint64_t hash = hash_text(job.identity);
  if (is_one_node && master.host.empty() && master.port == 0) {
    master = {fmt::format("rankwise-{}-{:016x}", geteuid(), hash), 0, true};
  } else {
    if (master.host.empty()) master.host = is_one_node ? "127.0.0.1" : job.host_of_process_0();
    if (master.port == 0) master.port = first_derived_port + static_cast<int>(hash % derived_ports);
  }
  return {master, Venue::Server::process_0, job.identity};
}

std::optional<Venue> unnamed_venue(const ProcessPlace& place, bool is_one_node) {
  const Endpoint master = master_from_environment();
  const bool has_host = !master.host.empty();
  if (has_host && master.port != 0) {
    if (variable("TORCHELASTIC_USE_AGENT_STORE") != "True") {
      const bool hosted = settings::store_hosted.flag();
      return Venue{master, hosted ? Venue::Server::launcher : Venue::Server::process_0};
    }
    if (place.count > 1) return Venue{master, Venue::Server::torchrun};
  }
  if (place.count == 1) return std::nullopt;
  if (const auto job = launched_job(place)) return derived_venue(master, *job, is_one_node);
  if (has_host || master.port != 0) {
    fail(RW_ERROR_SETUP, "{} is set but {} is not; set both, or RANKWISE_STORE",
         has_host ? "MASTER_ADDR" : "MASTER_PORT", has_host ? "MASTER_PORT" : "MASTER_ADDR");
  }
  fail(RW_ERROR_SETUP,
       "the job has {} processes but no store for them to meet at; set MASTER_ADDR and "
       "MASTER_PORT, or RANKWISE_STORE to tcp://HOST:PORT or file://PATH, or use `rankwise run`",
       place.count);
}

}  // namespace

std::optional<Venue> find_venue(const JoinRequest& request) {
  const std::optional<ProcessPlace> launched = launched_place();
  // A program may ask for a job of its own though a launcher started it among others.
  const bool stands_apart = request.place.count == 1 && (!launched || launched->count > 1);
  if (stands_apart && request.store_url.empty()) return std::nullopt;

  const bool is_one_node = launched && launched->count == request.place.count &&
                           launched->local_count == launched->count;
  const bool is_named = !request.store_url.empty() || !settings::store.text().empty();
  std::optional<Venue> venue =
      is_named ? named_venue(request) : unnamed_venue(request.place, is_one_node);
  if (venue) venue->is_one_node = is_one_node;
  return venue;
}

std::optional<std::string> first_slurm_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list[0] != ',') {
    if (list[0] != '[') {
      host += list[0];
      list.remove_prefix(1);
      continue;
    }
    const std::size_t end = list.find(']');
    const std::size_t after_number = list.find_first_not_of("0123456789", 1);
    if (end == std::string_view::npos || after_number == 1) return std::nullopt;
    host += list.substr(1, after_number - 1);
    list.remove_prefix(end + 1);
  }
  if (host.empty()) return std::nullopt;
  return host;
}

}  // namespace rw
