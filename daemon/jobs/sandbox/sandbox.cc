#include "daemon/jobs/sandbox/sandbox.h"

#include <sys/stat.h>

#include "common/base/files.h"
#include "common/base/process.h"

namespace mlstack::jobs {
namespace {

class Arguments {
 public:
  void Add(std::initializer_list<std::string> words) { words_.insert(words_.end(), words); }

  // bwrap makes missing parents with mode 0700, which the worker's user could not pass.
  void Bind(const char* how, const Mount& mount) {
    MakeParents(ParentOf(mount.target));
    Add({how, mount.source, mount.target});
    bound_.push_back(mount.target);
  }

  // Skips what an earlier mount already shows.
  void BindReadOnly(const Mount& mount) {
    if (mount.source != mount.target || !IsBound(mount.target)) Bind("--ro-bind-try", mount);
  }

  Strings Take() { return std::move(words_); }

 private:
  bool IsBound(const std::string& path) const {
    return std::ranges::any_of(bound_, [&](const std::string& top) { return IsWithin(path, top); });
  }

  void MakeParents(const std::string& folder) {
    if (folder == "/" || !folder.starts_with('/') || IsBound(folder) || Contains(made_, folder))
      return;
    MakeParents(ParentOf(folder));
    Add({"--perms", "0755", "--dir", folder});
    made_.push_back(folder);
  }

  Strings words_;
  Strings bound_;
  Strings made_ = {"/tmp", "/dev", "/dev/shm"};
};

}  // namespace

Strings FindBubblewraps() {
  const std::string prefix = ParentOf(ParentOf(ReadLink("/proc/self/exe").value_or("/")));
  Strings found;
  for (const std::string& folders : {StrCat(kSystemPath, ":", GetVariable("PATH").value_or("")),
                                     JoinPath(prefix, "libexec/mlstack")}) {
    if (auto path = FindProgram("bwrap", folders)) found.push_back(*std::move(path));
  }
  return found;
}

// Homes, /run, /var and the daemon's socket are left out on purpose.
Strings SystemFolders() {
  return {"/usr",   "/etc",   "/opt",    "/bin",       "/sbin",     "/lib",
          "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"};
}

Strings SandboxArguments(const Confinement& confinement, bool as_root) {
  Arguments arguments;
  arguments.Add({"--die-with-parent", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
                 "--unshare-cgroup-try"});
  if (!confinement.network) arguments.Add({"--unshare-net"});
  if (as_root) {
    arguments.Add({"--cap-drop", "ALL"});
  } else {
    arguments.Add({"--unshare-user", "--as-pid-1"});
  }
  for (const std::string& folder : SystemFolders()) {
    if (const auto target = ReadLink(folder)) {
      arguments.Add({"--symlink", *target, folder});
    } else if (Exists(folder)) {
      arguments.BindReadOnly({.source = folder, .target = folder});
    }
  }
  arguments.Add({"--proc", "/proc", "--dev", "/dev"});
  arguments.Add({"--perms", "1777", "--tmpfs", "/dev/shm", "--perms", "1777", "--tmpfs", "/tmp"});
  for (const Mount& mount : confinement.readable) arguments.BindReadOnly(mount);
  for (const Mount& mount : confinement.devices) arguments.Bind("--dev-bind", mount);
  for (const std::string& folder : confinement.writable) {
    arguments.Bind("--bind", {.source = folder, .target = folder});
  }
  arguments.Bind("--bind", {.source = confinement.scratch, .target = confinement.scratch});
  arguments.Add({"--remount-ro", "/", "--chdir", "/", "--"});
  return arguments.Take();
}

GpuAccess FindGpuAccess(const std::string& sysroot) {
  GpuAccess access;
  access.readable.push_back({.source = JoinPath(sysroot, "sys"), .target = "/sys"});
  Strings nodes = {"/dev/kfd", "/dev/dxg"};
  for (const std::string& name : ListDir(JoinPath(sysroot, "dev/dri"))) {
    if (name.starts_with("renderD")) nodes.push_back(JoinPath("/dev/dri", name));
  }
  for (const std::string& node : nodes) {
    const std::string source = JoinPath(sysroot, node);
    struct stat info{};
    if (::stat(source.c_str(), &info) != 0) continue;
    access.devices.push_back({.source = source, .target = node});
    if (info.st_gid != 0 && !Contains(access.groups, info.st_gid)) {
      access.groups.push_back(info.st_gid);
    }
  }
  return access;
}

}  // namespace mlstack::jobs
