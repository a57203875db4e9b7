// What mlstack and Debian 12's static libraries take from glibc 2.32 to 2.36, for a release that
// must run on glibc 2.31. The linker names any symbol that is missing here.

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

namespace {

struct Search {
  uintptr_t address = 0;
  dl_find_object* result = nullptr;
};

int FillIfItHasTheAddress(dl_phdr_info* object, size_t /*size*/, void* opaque) {
  const Search& search = *static_cast<Search*>(opaque);
  bool has_address = false;
  uintptr_t unwind_table = 0;
  for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) has_address = true;
    if (segment.p_type == PT_GNU_EH_FRAME) unwind_table = start;
  }
  if (!has_address) return 0;
  *search.result = {};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  search.result->dlfo_eh_frame = reinterpret_cast<void*>(unwind_table);
  return 1;
}

// Returns this process's descriptors from `lowest` up, or nothing if they cannot be listed.
std::optional<std::vector<int>> OpenDescriptors(int lowest) {
  DIR* folder = ::opendir("/proc/self/fd");
  if (folder == nullptr) return std::nullopt;
  std::vector<int> found;
  while (const dirent* entry = ::readdir(folder)) {
    const int fd = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (entry->d_name[0] != '.' && fd >= lowest && fd != ::dirfd(folder)) found.push_back(fd);
  }
  ::closedir(folder);
  return found;
}

}  // namespace

// The names are glibc's. They are hidden, so that libraries loaded later still get glibc's own.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-*)
extern "C" {

// Zero is always safe: libstdc++ then counts references atomically.
char __libc_single_threaded = 0;

// libgcc calls this to unwind the stack for an exception, and reads only `dlfo_eh_frame`.
int _dl_find_object(void* address, dl_find_object* result) noexcept {
  Search search{.address = reinterpret_cast<uintptr_t>(address), .result = result};
  return ::dl_iterate_phdr(FillIfItHasTheAddress, &search) == 1 ? 0 : -1;
}

void arc4random_buf(void* buffer, size_t size) noexcept {
  for (std::span rest(static_cast<char*>(buffer), size); !rest.empty();) {
    const ssize_t count = ::getrandom(rest.data(), rest.size(), 0);
    if (count < 0 && errno != EINTR) std::abort();
    if (count > 0) rest = rest.subspan(count);
  }
}

uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof(value));
  return value;
}

const char* sigabbrev_np(int signal) noexcept {
  // Later versions of glibc keep this table for old programs.
  extern const char* const sys_sigabbrev[];  // NOLINT(*-avoid-c-arrays)
  return signal > 0 && signal < NSIG ? sys_sigabbrev[signal] : nullptr;
}

int close_range(unsigned int first, unsigned int last, int flags) noexcept {
  return static_cast<int>(::syscall(SYS_close_range, first, last, flags));
}

// Like glibc's, this aborts if it cannot be sure that the descriptors are closed.
void closefrom(int lowest) noexcept {
  if (close_range(lowest, ~0U, 0) == 0) return;
  const auto open = OpenDescriptors(lowest);
  if (!open) std::abort();
  for (const int fd : *open) ::close(fd);
}

// This misses a descriptor that another thread opens without O_CLOEXEC just before the spawn. No
// worker gets one, since its supervisor calls closefrom.
int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions,
                                             int lowest) noexcept {
  const auto open = OpenDescriptors(lowest);
  if (!open) return errno;
  for (const int fd : *open) {
    if (const int error = ::posix_spawn_file_actions_addclose(actions, fd)) return error;
  }
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-*)

asm(".hidden __libc_single_threaded, _dl_find_object, arc4random_buf, arc4random, sigabbrev_np, "
    "close_range, closefrom, posix_spawn_file_actions_addclosefrom_np");
