#include "standin/machine/memory.hpp"

#include "platform/process_memory.hpp"
#include "rank/scan.hpp"
#include "standin/machine/refusal.hpp"
#include "support/text.hpp"
#include "support/vocabulary.hpp"

namespace rw::standin {
namespace {

using Marks = std::map<Address, sim::Mark>;

Range range_of(const sim::Mark& mark) { return {mark.offset, mark.offset + mark.length}; }

Marks::iterator first_reaching(Marks& marks, Address address) {
  const auto next = marks.upper_bound(address);
  const bool reaches = next != marks.begin() && range_of(std::prev(next)->second).end > address;
  return reaches ? std::prev(next) : next;
}

void add_mark(Marks& marks, Range range, const sim::Mark& like) {
  if (!range.empty()) marks[range.begin] = {range.begin, range.size(), like.rank, like.allocation};
}

void erase_marks(Marks& marks, Range range) {
  for (auto next = first_reaching(marks, range.begin);
       next != marks.end() && next->first < range.end;) {
    const sim::Mark mark = next->second;
    next = marks.erase(next);
    for (const Range rest : range_of(mark).without(range)) add_mark(marks, rest, mark);
  }
}

}  // namespace

Address Memory::allocate(std::size_t bytes, int device, rw_site site) {
  constexpr std::size_t spacing = 1 << 21;  // so that an overrun does not reach the next
  Allocation allocation{{next_, next_ + bytes}, Allocation::Kind::device, device, site};
  allocation.bytes.reset(static_cast<std::byte*>(std::calloc(bytes, 1)));
  if (!allocation.bytes) throw std::bad_alloc();
  add_mark(allocation.unwritten, allocation.range, {.rank = -1, .allocation = site});
  allocations_.emplace(next_, std::move(allocation));
  return std::exchange(next_, next_ + (bytes / spacing + 2) * spacing);
}

void Memory::adopt(Allocation allocation) {
  const Range range = allocation.range;
  if (allocation.kind != Allocation::Kind::registered) {
    std::vector<std::byte> pattern(range.size());
    fill_as_unwritten(Range::of(pattern.data(), pattern.size()),
                      {.rank = -1, .allocation = allocation.site});
    put(range.begin, pattern.data(), pattern.size());
  }
  allocations_.insert_or_assign(range.begin, std::move(allocation));
}

const Allocation* Memory::find(Address address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const Allocation& allocation = std::prev(after)->second;
  return address < allocation.range.end ? &allocation : nullptr;
}

bool Memory::overlaps_any(Range range) const {
  const auto after = allocations_.lower_bound(range.end);
  return after != allocations_.begin() && std::prev(after)->second.range.overlaps(range);
}

std::vector<Address> Memory::allocations_on(int device) const {
  std::vector<Address> starts;
  for (const auto& [start, allocation] : allocations_) {
    if (allocation.device == device) starts.push_back(start);
  }
  return starts;
}

Range Memory::checked(Address start, std::uint64_t bytes, const char* role) const {
  if (bytes == 0) return {};
  if (start == 0) refuse(cudaErrorInvalidValue, "the {} is a null pointer", role);
  const Allocation* allocation = find(start);
  if (allocation == nullptr && is_device_address(start)) {
    refuse(cudaErrorInvalidValue,
           "the {} is device memory that has been freed, or lies outside its allocation", role);
  }
  if (allocation != nullptr && bytes > allocation->range.end - start) {
    refuse(cudaErrorInvalidValue,
           "the {} runs {} past the end of the memory allocated at {}; check its count and type",
           role, counted(bytes - (allocation->range.end - start), "byte"),
           describe(allocation->site));
  }
  std::byte last{};
  if (allocation == nullptr &&
      (start + bytes < start || !read_process_memory(pid_, start + bytes - 1, {&last, 1}))) {
    refuse(cudaErrorInvalidValue, "the {} is not {} of this process's memory", role,
           counted(bytes, "byte"));
  }
  return {start, start + bytes};
}

void Memory::fill_as_unwritten(Range range, const sim::Mark& mark) {
  sim::fill(range, sim::unwritten_tag | stamps_.stamp_for({nullptr, mark.allocation, mark.rank}));
}

// Marks pass through host memory as their pattern. Only whole words count, since a byte that was
// written beside them may match by chance.
void Memory::find_marks(Payload& copy, int rank) const {
  const Range bytes = Range::of(copy.bytes.data(), copy.bytes.size());
  for (const sim::Sighting& seen : sim::scan(bytes, RW_OPAQUE, 1, false, stamps_)) {
    const sim::Blame blame = stamps_.blame(seen.stamp);
    const Range words{(seen.range.begin + 3) / 4 * 4, seen.range.end / 4 * 4};
    copy.marks.push_back(
        {words.begin - bytes.begin, words.size(), blame.rank < 0 ? rank : blame.rank, blame.site});
  }
}

sim::SharedPayload Memory::read(Range range, int rank) {
  auto copy = sim::make_payload();
  if (!is_device_address(range.begin)) {
    copy->bytes.resize(range.size());
    get(range.begin, copy->bytes.data(), range.size());
    find_marks(*copy, rank);
    return copy;
  }
  Allocation& allocation = *find_to_change(range.begin);
  const std::byte* first = allocation.bytes.get() + (range.begin - allocation.range.begin);
  copy->bytes.append(first, first + range.size());
  for (auto next = first_reaching(allocation.unwritten, range.begin);
       next != allocation.unwritten.end() && next->first < range.end; ++next) {
    const sim::Mark& whole = next->second;
    const Range part = range_of(whole) & range;
    const sim::Mark& mark =
        copy->marks.emplace_back(sim::Mark{part.begin - range.begin, part.size(),
                                           whole.rank < 0 ? rank : whole.rank, whole.allocation});
    fill_as_unwritten(Range::of(&copy->bytes[mark.offset], mark.length), mark);
  }
  return copy;
}

void Memory::write(Range range, const Payload& source, std::uint64_t offset) {
  if (range.empty() || offset >= source.bytes.size()) return;
  range.end = range.begin + std::min(range.size(), source.bytes.size() - offset);
  const std::span bytes(&source.bytes[offset], range.size());
  if (!is_device_address(range.begin)) {
    write_process_memory(pid_, range.begin, bytes);
    return;
  }
  Allocation* allocation = find_to_change(range.begin);
  if (allocation == nullptr) return;
  std::memcpy(allocation->bytes.get() + (range.begin - allocation->range.begin), bytes.data(),
              bytes.size());
  erase_marks(allocation->unwritten, range);
  for (const sim::Mark& mark : source.marks_in(offset, range.size())) {
    const Address start = range.begin + mark.offset;
    add_mark(allocation->unwritten, {start, start + mark.length}, mark);
  }
}

bool Memory::holds(Range range, const Payload& expected) const {
  std::vector<std::byte> present(range.size());
  return read_process_memory(pid_, range.begin, present) &&
         std::memcmp(present.data(), expected.bytes.data(), present.size()) == 0;
}

void Memory::get(Address address, void* to, std::size_t bytes) const {
  if (read_process_memory(pid_, address, {static_cast<std::byte*>(to), bytes})) return;
  refuse(cudaErrorInvalidValue, "a pointer is {}", address == 0 ? "null" : "not to host memory");
}

void Memory::put(Address address, const void* from, std::size_t bytes) const {
  if (write_process_memory(pid_, address, {static_cast<const std::byte*>(from), bytes})) return;
  refuse(cudaErrorInvalidValue, "the pointer for a result is {}",
         address == 0 ? "null" : "not to writable host memory");
}

}  // namespace rw::standin
