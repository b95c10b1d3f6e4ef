// The C API: arrays.
#include "dispatch/array.hpp"
#include "dispatch/comm.hpp"
#include "dispatch/validate.hpp"

using namespace rw;

namespace {

const Array* unwrap(const rw_array* array) { return static_cast<const Array*>(array); }

template <class T>
const T* list_of(const rw_array* array, std::vector<T> Array::*member, size_t* count) {
  const std::span<const T> list = array == nullptr ? std::span<const T>() : unwrap(array)->*member;
  if (count != nullptr) *count = list.size();
  return list.data();
}

}  // namespace

rw_error* rw_array_create(rw_comm* comm, const rw_buffer* like, rw_array** array, rw_site site) {
  return guarded([&] {
    require(array, "place for the array") = nullptr;
    *array =
        new Array(static_cast<Comm&>(require(comm, "communicator")), require(like, "layout"), site);
  });
}

void rw_array_free(rw_array* array) { delete unwrap(array); }

const rw_buffer* rw_array_buffer(const rw_array* array) {
  static constexpr rw_buffer nothing{};
  return array == nullptr ? &nothing : &unwrap(array)->buffer();
}

const uint64_t* rw_array_counts(const rw_array* array, size_t* count) {
  return list_of(array, &Array::counts, count);
}

const rw_buffer* rw_array_items(const rw_array* array, size_t* count) {
  return list_of(array, &Array::items, count);
}

rw_error* rw_array_copy(const rw_array* array, const rw_buffer* to, const rw_buffer* from,
                        rw_site site) {
  return guarded([&] {
    const Array& owner = *unwrap(&require(array, "array"));
    rw_buffer target = require(to, "target");
    rw_buffer source = require(from, "source");
    validate_buffer(target, "target");
    validate_buffer(source, "source");
    if (type_of(target) != type_of(source) || target.count != source.count) {
      invalid("the copy at {} is of {} x {} into {} x {}; give both one type and count",
              printable(describe(site)), source.count, describe(type_of(source)), target.count,
              describe(type_of(target)));
    }
    owner.copy(target.data, source.data, size_in_bytes(source), site);
  });
}
