#include "dispatch/array.hpp"

#include <cstdlib>
#include <cstring>

#include "dispatch/comm.hpp"
#include "dispatch/validate.hpp"

namespace rw {

Array::Array(const Comm& comm, const rw_buffer& like, rw_site site)
    : backend_(comm.backend()), buffer_(like) {
  comm.require_usable();
  buffer_.memory = RW_MEMORY_HOST;
  buffer_.device = 0;
  validate_layout(buffer_, "array");
  shape_.assign(buffer_.shape, buffer_.shape + buffer_.ndim);
  if (shape_.empty()) shape_.push_back(static_cast<std::int64_t>(buffer_.count));
  buffer_.shape = shape_.data();
  buffer_.ndim = static_cast<std::uint32_t>(shape_.size());

  constexpr std::size_t cache_line = 64;
  const std::uint64_t bytes = size_in_bytes(buffer_);
  if (backend_.table.allocate != nullptr) {
    check(backend_.table.allocate(comm.transport().group(), &buffer_, site));
  } else if (posix_memalign(&buffer_.data, cache_line, std::max<std::uint64_t>(bytes, 1)) != 0) {
    fail(RW_ERROR_OUT_OF_MEMORY, "no memory for an array of {} bytes; check its shape", bytes);
  }
}

Array::~Array() {
  if (backend_.table.allocate != nullptr) {
    backend_.table.deallocate(&buffer_);
  } else {
    std::free(buffer_.data);
  }
}

rw_buffer Array::slice(std::uint64_t first, std::uint64_t count) const {
  rw_buffer part = buffer_;
  part.data = bytes_of(buffer_) + first * buffer_.element_size;
  part.count = count;
  part.shape = nullptr;
  part.ndim = 0;
  return part;
}

void Array::copy(void* to, const void* from, std::uint64_t bytes, rw_site site) const {
  if (bytes == 0) return;
  if (backend_.table.allocate != nullptr) return check(backend_.table.copy(to, from, bytes, site));
  std::memmove(to, from, bytes);
}

rw_buffer layout_like(const rw_buffer& model, std::uint64_t count,
                      std::span<const std::int64_t> shape) {
  rw_buffer layout{};
  layout.dtype = model.dtype;
  layout.element_size = model.element_size;
  layout.type_name = model.type_name;
  layout.count = count;
  layout.shape = shape.data();
  layout.ndim = static_cast<std::uint32_t>(shape.size());
  return layout;
}

}  // namespace rw
