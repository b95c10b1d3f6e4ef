// Devices, versions and errors.
#include <numeric>

#include "standin/machine/calls.hpp"
#include "standin/machine/work.hpp"
#include "support/settings.hpp"

namespace rw::standin {
namespace {

constexpr int driver_version = 13000;

struct Attribute {
  int number;
  std::size_t offset_in_12;  // in that version's cudaDeviceProp
  std::size_t offset_in_13;
  int value;
};

constexpr int bus_attribute = 33;
constexpr std::array<Attribute, 11> attributes{{
    {1, 320, 320, 1024},           // threads in a block
    {10, 308, 308, 32},            // threads in a warp
    {16, 388, 384, 132},           // multiprocessors
    {19, 400, 392, 1},             // maps host memory
    {bus_attribute, 584, 568, 0},  // PCI bus, device and domain
    {34, 588, 572, 0},
    {50, 592, 576, 0},
    {41, 604, 588, 1},  // unified addressing
    {75, 360, 360, 9},  // compute capability
    {76, 364, 364, 0},
    {83, 652, 636, 1},  // managed memory
}};

int bus_of(Caller& caller, int device) { return caller.process.device(device).physical + 1; }

// The list ends before the first entry that names no device, and a repeated one spoils it all.
std::vector<int> visible_devices(const Process& process) {
  const auto count = std::clamp<std::int64_t>(
      parse_integer(process.variable(settings::devices.name)).value_or(1), 0, 1 << 16);
  std::vector<int> visible;
  if (!process.environment.contains("CUDA_VISIBLE_DEVICES")) {
    visible.resize(static_cast<std::size_t>(count));
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  for (const std::string& entry : split(process.variable("CUDA_VISIBLE_DEVICES"), ',')) {
    const auto number = parse_integer(entry);
    if (!number || *number < 0 || *number >= count) break;
    if (std::ranges::count(visible, *number) > 0) {
      throw Refusal(cudaErrorInvalidDevice, "CUDA_VISIBLE_DEVICES names a device twice");
    }
    visible.push_back(static_cast<int>(*number));
  }
  return visible;
}

void start_runtime(Caller& caller) {
  Process& process = caller.process;
  if (process.inherits_cuda) {
    refuse(cudaErrorInitializationError,
           "the process was forked after its parent had used CUDA; fork before the first CUDA "
           "call, or exec");
  }
  const std::vector<int> visible = visible_devices(process);
  if (visible.empty()) throw Refusal(cudaErrorNoDevice, "CUDA_VISIBLE_DEVICES leaves no device");
  for (const int physical : visible) {
    Device& device = process.devices.emplace_back();
    device.physical = physical;
    device.rank = process.is_numbered ? process.engine.first_rank : physical;
    device.default_stream = make_stream(caller, static_cast<int>(process.devices.size()) - 1, true);
  }
  process.uses_cuda = true;
}

void get_device_count(Caller& caller, Pointer<int> count) {
  count.set(0);
  current_device(caller);
  count.set(static_cast<int>(caller.process.devices.size()));
}

void get_device(Caller& caller, Pointer<int> device) { device.set(current_device(caller)); }

template <std::size_t size, std::size_t Attribute::*offset>
void get_properties(Caller& caller, Pointer<std::array<char, size>> properties, int device) {
  constexpr std::size_t uuid_at = 256;
  constexpr std::size_t memory_at = 288;
  require_device(caller, device);
  std::array<char, size> bytes{"Rankwise stand-in"};
  const auto put = [&](std::size_t at, auto value) {
    std::memcpy(&bytes[at], &value, sizeof value);
  };
  put(uuid_at, std::array{caller.process.engine.node, bus_of(caller, device)});
  put(memory_at, caller.machine.setup.device_bytes);
  for (const Attribute& one : attributes) {
    put(one.*offset, one.number == bus_attribute ? bus_of(caller, device) : one.value);
  }
  properties.set(bytes);
}

void get_attribute(Caller& caller, Pointer<int> value, int number, int device) {
  require_device(caller, device);
  const auto* found = std::ranges::find(attributes, number, &Attribute::number);
  if (found == attributes.end()) throw Uncovered{fmt::format("a query of attribute {}", number)};
  value.set(number == bus_attribute ? bus_of(caller, device) : found->value);
}

void get_bus_id(Caller& caller, Address text, int room, int device) {
  require_device(caller, device);
  if (room < 1) refuse(cudaErrorInvalidValue, "there is no room for the text");
  std::string id = fmt::format("0000:{:02X}:00.0", bus_of(caller, device));
  id.resize(std::min(id.size(), static_cast<std::size_t>(room) - 1));
  caller.process.memory.put(text, id.c_str(), id.size() + 1);
}

void synchronize(Caller& caller) {
  const int device = current_device(caller);
  for (const auto& [handle, stream] : caller.process.streams) {
    if (!stream.capture || stream.device != device) continue;
    ruin(*stream.capture, cudaErrorStreamCaptureUnsupported,
         "one of its streams is being captured");
  }
  await(caller, work_on_device(caller.process, device));
}

void reset(Caller& caller) {
  synchronize(caller);
  caller.then = [&caller] {
    Process& process = caller.process;
    const int device = caller.device;
    for (const Address start : process.memory.allocations_on(device)) {
      release_memory(caller.machine, process, start);
    }
    std::erase_if(process.events, [&](const auto& entry) { return entry.second.device == device; });
    std::erase_if(process.streams, [&](const auto& entry) {
      return entry.second.device == device && entry.first != process.device(device).default_stream;
    });
    process.device(device).peers.clear();
  };
}

void can_access_peer(Caller& caller, Pointer<int> can, int device, int peer) {
  require_device(caller, device);
  require_device(caller, peer);
  can.set(device == peer ? 0 : 1);
}

void enable_peer_access(Caller& caller, int peer) {
  require_device(caller, peer);
  if (peer == caller.device) throw Refusal(cudaErrorInvalidDevice, "a device is not its own peer");
  if (caller.process.device(caller.device).peers.insert(peer).second) return;
  throw Refusal(cudaErrorPeerAccessAlreadyEnabled, "it is on already");
}

void disable_peer_access(Caller& caller, int peer) {
  require_device(caller, peer);
  if (caller.process.device(caller.device).peers.erase(peer) == 1) return;
  throw Refusal(cudaErrorPeerAccessNotEnabled, "it is not on");
}

void get_driver_version(Caller&, Pointer<int> version) { version.set(driver_version); }
void peek_at_error(Caller& caller) { caller.result = caller.last_cuda_error; }
void take_error(Caller& caller) { caller.result = std::exchange(caller.last_cuda_error, 0); }
void only_start(Caller& caller) { current_device(caller); }

}  // namespace

int current_device(Caller& caller) {
  if (!caller.process.uses_cuda) start_runtime(caller);
  return caller.device;
}

void require_device(Caller& caller, int device) {
  current_device(caller);
  const std::size_t count = caller.process.devices.size();
  if (device >= 0 && static_cast<std::size_t>(device) < count) return;
  throw Refusal(
      cudaErrorInvalidDevice,
      fmt::format("there is no device {}, as the process sees {}; --devices sets how many", device,
                  count));
}

void cover_devices(CallTable& table) {
  cover<get_device_count>(table, "cudaGetDeviceCount");
  cover<get_device>(table, "cudaGetDevice");
  cover<require_device>(table, "cudaSetDevice");  // the library keeps the choice
  cover<get_properties<1008, &Attribute::offset_in_13>>(table, "cudaGetDeviceProperties");
  cover<get_properties<1032, &Attribute::offset_in_12>>(table, "cudaGetDeviceProperties_v2");
  cover<get_attribute>(table, "cudaDeviceGetAttribute");
  cover<get_bus_id>(table, "cudaDeviceGetPCIBusId");
  cover<synchronize>(table, "cudaDeviceSynchronize");
  cover<reset>(table, "cudaDeviceReset");
  cover<can_access_peer>(table, "cudaDeviceCanAccessPeer");
  cover<enable_peer_access>(table, "cudaDeviceEnablePeerAccess");
  cover<disable_peer_access>(table, "cudaDeviceDisablePeerAccess");
  cover<get_driver_version>(table, "cudaDriverGetVersion");
  cover<peek_at_error>(table, "cudaPeekAtLastError");
  cover<take_error>(table, "cudaGetLastError");
  for (const char* name : {"cudaSetDeviceFlags", "cudaProfilerStart", "cudaProfilerStop"}) {
    cover<only_start>(table, name);
  }
}

}  // namespace rw::standin
