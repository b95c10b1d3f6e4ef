#include "platform/executable.hpp"

#include <link.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

namespace rw {
namespace {

template <class T>
std::vector<T> as_array_of(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

std::string text_at(const std::string& table, std::uint64_t offset) {
  return offset < table.size() ? &table[offset] : "";
}

}  // namespace

std::optional<Executable> Executable::open(const std::string& path) {
  Executable program;
  std::error_code not_regular;
  program.size_ = std::filesystem::file_size(path, not_regular);
  if (not_regular || access(path.c_str(), X_OK) != 0) return std::nullopt;
  program.file_.open(path, std::ios::binary);
  const auto header = as_array_of<ElfW(Ehdr)>(program.read(Section{0, sizeof(ElfW(Ehdr))}));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_shentsize != sizeof(ElfW(Shdr))) {
    return std::nullopt;
  }
  const auto sections = as_array_of<ElfW(Shdr)>(
      program.read(Section{header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr))}));
  if (header[0].e_shstrndx >= sections.size()) return std::nullopt;
  const ElfW(Shdr)& of_names = sections[header[0].e_shstrndx];
  const std::string names = program.read(Section{of_names.sh_offset, of_names.sh_size});
  for (const ElfW(Shdr) & section : sections) {
    program.sections_[text_at(names, section.sh_name)] = {section.sh_offset, section.sh_size};
  }
  const std::string texts = program.read(".dynstr");
  for (const ElfW(Dyn) & entry : as_array_of<ElfW(Dyn)>(program.read(".dynamic"))) {
    if (entry.d_tag == DT_NEEDED) program.libraries_.push_back(text_at(texts, entry.d_un.d_val));
  }
  return program;
}

bool Executable::has_text(std::string_view text) const {
  return read(".rodata").find(text) != std::string::npos;
}

std::string Executable::read(Section section) const {
  if (section.offset > size_ || section.size > size_ - section.offset) return {};
  std::string bytes(section.size, '\0');
  file_.seekg(static_cast<std::streamoff>(section.offset));
  return file_.read(bytes.data(), static_cast<std::streamsize>(bytes.size())) ? bytes : "";
}

std::string Executable::read(const std::string& name) const {
  const auto found = sections_.find(name);
  return found == sections_.end() ? "" : read(found->second);
}

}  // namespace rw
