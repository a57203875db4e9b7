#include "tests/virtual_gpu/code_object.h"

#include <elf.h>

#include <cstring>
#include <span>

#include "tests/virtual_gpu/memory.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

// The start of the section that DT_HASH points to.
struct HashTableHeader {
  uint32_t buckets;
  uint32_t symbols;
};

// Returns the address that each tag of the dynamic section gives.
std::map<int64_t, uint64_t> DynamicAddresses(uint64_t image) {
  const auto& header = At<Elf64_Ehdr>(image);
  std::map<int64_t, uint64_t> addresses;
  for (const auto& segment : std::span(&At<Elf64_Phdr>(image + header.e_phoff), header.e_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* entry = &At<Elf64_Dyn>(image + segment.p_vaddr); entry->d_tag != DT_NULL; ++entry)
      addresses[entry->d_tag] = image + entry->d_un.d_ptr;
  }
  return addresses;
}

std::string SymbolAt(uint64_t image, uint64_t address) {
  const auto sections = DynamicAddresses(image);
  const uint32_t count = At<HashTableHeader>(sections.at(DT_HASH)).symbols;
  for (const Elf64_Sym& symbol : std::span(&At<Elf64_Sym>(sections.at(DT_SYMTAB)), count)) {
    if (image + symbol.st_value == address)
      return &At<char>(sections.at(DT_STRTAB) + symbol.st_name);
  }
  return "";
}

}  // namespace

std::string KernelName(uint64_t descriptor) {
  constexpr uint64_t kPage = 4096;
  const uint64_t lowest = BlockStart(descriptor);
  for (uint64_t image = descriptor / kPage * kPage; image >= lowest; image -= kPage) {
    if (std::memcmp(&At<char>(image), ELFMAG, SELFMAG) != 0) continue;
    const std::string symbol = SymbolAt(image, descriptor);
    return symbol.substr(0, symbol.rfind(".kd"));
  }
  return "";
}

}  // namespace virtual_gpu
