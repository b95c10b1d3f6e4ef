#include "region.hpp"

#include <algorithm>
#include <cstring>

#include "library.hpp"
#include "system.hpp"

namespace rw::ucx_backend {

Region::Region(ucp_context_h context, std::uint64_t bytes) {
  const Complaints complaints;
  const SegmentsKeptPrivate kept_private;
  const std::string action =
      "UCX cannot allocate " + std::to_string(bytes) + " bytes of shared memory";
  ucp_mem_map_params_t params{};
  params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
  params.length = std::max<std::uint64_t>(bytes, 1);
  params.flags = UCP_MEM_MAP_ALLOCATE;
  ucp_mem_h memory = nullptr;
  complaints.check(ucp.mem_map(context, &params, &memory), action, shared_memory_remedy);
  memory_ = {memory, [context](ucp_mem_h ended) { ucp.mem_unmap(context, ended); }};

  ucp_mem_attr_t attributes{};
  attributes.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
  complaints.check(ucp.mem_query(memory, &attributes), action, shared_memory_remedy);
  data_ = std::memset(attributes.address, 0, bytes);

  void* key = nullptr;
  std::size_t key_size = 0;
  complaints.check(ucp.rkey_pack(context, memory, &key, &key_size), action, shared_memory_remedy);
  const std::unique_ptr<void, decltype(ucp.rkey_buffer_release)> owner(key,
                                                                       ucp.rkey_buffer_release);
  const auto address = reinterpret_cast<std::uint64_t>(data_);
  ticket_.assign(reinterpret_cast<const char*>(&address), sizeof address);
  ticket_.append(static_cast<const char*>(key), key_size);
}

PeerRegion::PeerRegion(ucp_ep_h endpoint, std::string_view ticket) {
  std::uint64_t address = 0;
  if (ticket.size() <= sizeof address) return;
  std::memcpy(&address, ticket.data(), sizeof address);
  ucp_rkey_h key = nullptr;
  if (ucp.ep_rkey_unpack(endpoint, ticket.data() + sizeof address, &key) != UCS_OK) return;
  key_ = {key, ucp.rkey_destroy};
  if (ucp.rkey_ptr(key, address, &data_) != UCS_OK) data_ = nullptr;
}

}  // namespace rw::ucx_backend
