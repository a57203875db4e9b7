#include "daemon/store/generations/venv.h"

#include <absl/strings/strip.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <mutex>
#include <set>

#include "common/base/files.h"
#include "common/python/requirement.h"
#include "daemon/base/parallel.h"
#include "daemon/base/resources.h"
#include "daemon/base/tree.h"
#include "daemon/store/store.h"
#include "gpu/kpack.h"

namespace mlstack::store {
namespace {

constexpr size_t kMostThreads = 4;
constexpr char kHookModule[] = "_mlstack_hook";

// Returns a name such as "python3.12" or "python3.13t".
std::string VersionedName(const v1::Python& python) {
  return StrCat("python", Version::Parse(python.version()).value_or(Version()).Series(),
                python.abi().ends_with('t') ? "t" : "");
}

class Linker {
 public:
  Linker(std::string path, const v1::Python& python, const base::Packages& packages,
         const Store& store, const Strings& core)
      : path_(std::move(path)),
        site_(SiteFolderOf(python)),
        python_(python),
        packages_(packages),
        store_(store),
        core_(core) {}

  StatusOr<Strings> Run() {
    RETURN_IF_ERROR(WriteSkeleton());
    RETURN_IF_ERROR(
        base::ParallelFor(packages_.size(), base::Cores(kMostThreads), [&](size_t index, size_t) {
          const v1::Package& package = packages_[static_cast<int>(index)];
          return WithContext(LinkPackage(package), StrCat("cannot link ", package.name()));
        }));
    for (const std::string& file : contested_) RETURN_IF_ERROR(Settle(file));
    for (const v1::Package& package : packages_) RETURN_IF_ERROR(WriteScripts(package));
    RETURN_IF_ERROR(WritePipGuard());
    return ToStrings(notices_);
  }

 private:
  Status WriteOwn(const std::string& file, string_view text, mode_t mode = 0444) {
    own_.insert(file);
    return CreateFile(JoinPath(path_, file), text, mode);
  }

  Status WriteSkeleton() {
    RETURN_IF_ERROR(MakeDirs(JoinPath(path_, site_)));
    RETURN_IF_ERROR(MakeDirs(JoinPath(path_, "bin")));
    for (const std::string& name : Strings{"python", "python3", VersionedName(python_)}) {
      own_.insert(JoinPath("bin", name));
      RETURN_IF_ERROR(base::Symlink(python_.path(), JoinPath(path_, "bin", name)));
    }
    // The hook gives uv this name for the interpreter.
    RETURN_IF_ERROR(
        WriteOwn("bin/python-for-uv", "#!/bin/sh\nexec \"${0%/*}/python\" \"$@\"\n", 0555));
    RETURN_IF_ERROR(
        WriteOwn("pyvenv.cfg", StrCat("home = ", ParentOf(python_.path()),
                                      "\ninclude-system-site-packages = false\nversion = ",
                                      python_.version(), "\nexecutable = ", python_.path(), "\n")));
    RETURN_IF_ERROR(WriteOwn(StrCat(site_, "/", kHookModule, ".py"),
                             base::Resource(StrCat("store/generations/", kHookModule, ".py"))));
    // Run by root, the import would otherwise write bytecode into the generation.
    const std::string line = StrCat(
        "import sys; before = sys.dont_write_bytecode; sys.dont_write_bytecode = True; import ",
        kHookModule, " as hook; sys.dont_write_bytecode = before; hook.hold_generation()\n");
    RETURN_IF_ERROR(WriteOwn(JoinPath(site_, "00-mlstack.pth"), line));
    return WriteOwn(JoinPath(site_, "~mlstack.pth"), line);
  }

  Status LinkPackage(const v1::Package& package) {
    const std::string entry = store_.PathOf(package.store_key());
    for (const auto& [folder, place] : {std::pair{kSiteFolder, site_}, {kDataFolder, ""}}) {
      if (place.empty() && !Exists(JoinPath(entry, folder))) continue;
      ASSIGN_OR_RETURN(const UniqueFd from, base::OpenFolderAt(AT_FDCWD, JoinPath(entry, folder)));
      ASSIGN_OR_RETURN(const UniqueFd to, base::OpenFolderAt(AT_FDCWD, JoinPath(path_, place)));
      RETURN_IF_ERROR(LinkFolder(package, from.get(), to.get(), place));
    }
    return absl::OkStatus();
  }

  // `place` is where `to` is in the venv.
  Status LinkFolder(const v1::Package& package, int from, int to, const std::string& place) {
    ASSIGN_OR_RETURN(const std::vector<base::DirEntry> entries, base::ReadFolder(from));
    for (const base::DirEntry& entry : entries) {
      const char* name = entry.name.c_str();
      if (place.empty() && IsReserved(entry.name)) continue;
      if (entry.type == DT_DIR) {
        if (::mkdirat(to, name, 0755) != 0 && errno != EEXIST)
          return ErrnoError("cannot create ", name);
        ASSIGN_OR_RETURN(const UniqueFd inner_from, base::OpenFolderAt(from, entry.name));
        ASSIGN_OR_RETURN(const UniqueFd inner_to, base::OpenFolderAt(to, entry.name));
        RETURN_IF_ERROR(
            LinkFolder(package, inner_from.get(), inner_to.get(), JoinPath(place, entry.name)));
      } else if (entry.name.ends_with(".kpack") && IsCoreStub(package, JoinPath(place, name))) {
        const std::lock_guard lock(mutex_);
        notices_.insert(
            Printable(StrCat("left out ", name, " of ", package.name(),
                             ": it is nearly empty, and would hide the GPU's kernels")));
      } else if (::linkat(from, name, to, name, 0) != 0) {
        if (errno != EEXIST)
          return ErrnoError("cannot create ", JoinPath(path_, place, entry.name));
        const std::lock_guard lock(mutex_);
        contested_.insert(JoinPath(place, entry.name));
      }
    }
    return absl::OkStatus();
  }

  bool IsCoreStub(const v1::Package& package, const std::string& file) const {
    return MatchesAny(package.name(), core_) && IsStubArchive(Source(package, file).value_or(""));
  }

  // Stacks::Commit writes these files later.
  static bool IsReserved(const std::string& name) {
    return name == "generation.json" || name == "pylock.toml";
  }

  std::optional<std::string> Source(const v1::Package& package, const std::string& file) const {
    const std::string entry = store_.PathOf(package.store_key());
    Strings paths = {JoinPath(entry, kDataFolder, file)};
    if (IsWithin(file, site_))
      paths.push_back(JoinPath(entry, kSiteFolder, file.substr(site_.size())));
    const auto found = std::ranges::find_if(paths, Exists);
    return found == paths.end() ? std::nullopt : std::optional(*found);
  }

  // Chooses among the packages that hold `file`. Thread timing must not decide: a core package
  // wins, else the first by name.
  Status Settle(const std::string& file) {
    if (own_.contains(file)) return absl::OkStatus();
    std::vector<std::pair<const v1::Package*, std::string>> holders;
    for (const v1::Package& package : packages_) {
      if (auto source = Source(package, file)) holders.emplace_back(&package, *std::move(source));
    }
    const auto is_core = [&](const auto& holder) {
      return MatchesAny(holder.first->name(), core_);
    };
    std::ranges::stable_partition(holders, is_core);
    const auto& [winner, source] = holders.at(0);
    const string_view inside = absl::StripPrefix(file, site_ + "/");
    for (const auto& holder : holders) {
      if (file.ends_with(".pyc") || SameContents(source, holder.second)) continue;
      const std::string both = StrCat(holder.first->name(), " and ", winner->name());
      if (is_core(holders[0]) && !is_core(holder) &&
          MatchesAny(NormalName(inside.substr(0, inside.find('/'))), core_)) {
        return Failure(Reason::kRefused,
                       StrCat("refused: ", holder.first->name(), " would replace ", inside, " of ",
                              winner->name()),
                       "install it in a stack of its own (--stack NAME)");
      }
      notices_.insert(StrCat(both, " hold different files of one name; those of ", winner->name(),
                             " are used"));
    }
    const std::string target = JoinPath(path_, file);
    if (::unlink(target.c_str()) == 0 && ::link(source.c_str(), target.c_str()) == 0) {
      return absl::OkStatus();
    }
    return ErrnoError("cannot create ", target);
  }

  static bool SameContents(const std::string& a, const std::string& b) {
    constexpr size_t kWorthComparing = size_t{1} << 20U;
    const auto first = ReadFile(a, kWorthComparing);
    return a == b || (first.ok() && first == ReadFile(b, kWorthComparing));
  }

  // Scripts name this generation's Python, not `current`, so a switch leaves running ones alone.
  Status WriteScripts(const v1::Package& package) const {
    const std::string folder = JoinPath(store_.PathOf(package.store_key()), kScriptsFolder);
    for (const std::string& name : ListDir(folder)) {
      const std::string target = JoinPath(path_, "bin", name);
      if (Exists(target)) continue;
      ASSIGN_OR_RETURN(const std::string body, ReadFile(JoinPath(folder, name)));
      RETURN_IF_ERROR(CreateFile(target, Shebang(JoinPath(path_, "bin/python")) + body, 0555));
    }
    return absl::OkStatus();
  }

  // Otherwise `pip` in a stack would be another Python's, and would change that one unnoticed.
  Status WritePipGuard() const {
    for (const char* name : {"pip", "pip3"}) {
      const std::string target = JoinPath(path_, "bin", name);
      if (Exists(target)) continue;
      RETURN_IF_ERROR(CreateFile(
          target,
          Shebang(JoinPath(path_, "bin/python")) + base::Resource("store/generations/pip_guard.py"),
          0555));
    }
    return absl::OkStatus();
  }

  const std::string path_;
  const std::string site_;
  const v1::Python& python_;
  const base::Packages& packages_;
  const Store& store_;
  const Strings& core_;
  // These paths start at the top of the venv.
  std::set<std::string> own_;
  std::mutex mutex_;
  std::set<std::string> contested_;
  std::set<std::string> notices_;
};

}  // namespace

StatusOr<Strings> LinkVenv(const std::string& path, const v1::Python& python,
                           const base::Packages& packages, const Store& store,
                           const Strings& core) {
  return Linker(path, python, packages, store, core).Run();
}

std::string SiteFolderOf(const v1::Python& python) {
  return JoinPath("lib", VersionedName(python), "site-packages");
}

std::string Shebang(const std::string& interpreter) {
  // Kernels before 5.1 read no more than this of the first line.
  constexpr size_t kLongestLine = 127;
  if (interpreter.size() + 2 <= kLongestLine &&
      interpreter.find_first_of(" \t") == std::string::npos) {
    return StrCat("#!", interpreter, "\n");
  }
  // The shell runs the second line, and Python reads it as a string.
  return StrCat("#!/bin/sh\n'''exec' ", ShellQuote(interpreter), " \"$0\" \"$@\" #'''\n");
}

std::string PrefixOf(const v1::Python& python) {
  const std::string folder = ParentOf(python.path());
  return BaseName(folder) == "bin" && ParentOf(folder) != "/" ? ParentOf(folder) : python.path();
}

}  // namespace mlstack::store
