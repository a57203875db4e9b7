#include "daemon/change/toolchain/uv.h"

#include <absl/strings/strip.h>
#include <fcntl.h>
#include <re2/re2.h>

#include "common/base/files.h"
#include "daemon/base/tree.h"
#include "daemon/base/url.h"
#include "daemon/change/toolchain/pythons.h"
#include "daemon/store/generations/venv.h"
#include "daemon/store/take_over.h"

namespace mlstack::change {
namespace {

// A version manager's shim needs its owner's home, which a worker does not have.
bool IsBinary(const std::string& path) {
  const auto file = Open(path, O_RDONLY);
  std::string magic(4, '\0');
  return file.ok() && ::read(file->get(), magic.data(), magic.size()) == 4 && magic == "\177ELF";
}

// Returns the index-url in the text of a pip.conf.
std::optional<std::string> IndexInPipConfig(const std::string& text) {
  static const RE2 kSetting(R"((?im)^[ \t]*index[-_]url[ \t]*[=:][ \t]*(\S+))");
  std::string url;
  return RE2::PartialMatch(text, kSetting, &url) ? std::optional(url) : std::nullopt;
}

Status CheckIndexUrl(const std::string& index) {
  if (base::IsIndexUrl(index)) return absl::OkStatus();
  return Failure("the index that pip or uv is set to use is not an http or https URL",
                 "set `pypi_index` in the daemon's configuration");
}

}  // namespace

Status Uv::InstallUv(const Catalog& catalog, const std::string& folder, jobs::Job& job) {
  job.Step(StrCat("Installing uv ", catalog.packages().uv_version()));
  worker::Task task;
  worker::ProgramTask& program = *task.mutable_program();
  program.set_index(ConfiguredIndex().value_or(MLSTACK_PIP_DEFAULT_INDEX));
  RETURN_IF_ERROR(CheckIndexUrl(program.index()));
  program.set_name("uv");
  program.set_version(catalog.packages().uv_version());
  program.set_arch(ForThisMachine("", "").arch());
  *program.mutable_sha256() = catalog.packages().uv_sha256();
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers_.NewScratch());
  const Status fetched =
      workers_.RunTask({.what = "installing uv", .scratch = scratch.path(), .network = true}, task,
                       job.Watch(), [](const worker::Event&) {});
  if (!fetched.ok()) {
    return WithContext(HintOf(fetched)
                           ? fetched
                           : WithHint(fetched,
                                      "check the index; or install uv yourself, "
                                      "and name it as `uv` in the daemon's configuration"),
                       "cannot install uv");
  }
  const jobs::Scratch staged(folder + ".new");
  RETURN_IF_ERROR(base::RemoveTree(staged.path()));
  RETURN_IF_ERROR(
      store::TakeOver(scratch.path(), "uv", staged.path(), store::Links::kRefuse).status());
  RETURN_IF_ERROR(base::FlushFilesystem(staged.path()));
  return base::Rename(staged.path(), folder);
}

// uv prints the index that it would use when it is asked to resolve nothing.
StatusOr<std::string> Uv::DefaultIndexOfUv(const std::string& uv, const v1::Python& python,
                                           jobs::Job& job) {
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers_.NewScratch());
  const jobs::WorkerSpec spec{.what = "asking uv for its default index",
                              .scratch = scratch.path(),
                              .readable = {uv, store::PrefixOf(python)}};
  ASSIGN_OR_RETURN(
      const jobs::WorkerExit exit,
      workers_.RunCommand(spec,
                          {uv, "pip", "compile", "-", "--emit-index-url", "--no-header",
                           "--no-cache", "--offline", "--python", python.path()},
                          {.cancelled = job.Watch().cancelled}));
  for (string_view line : exit.tail) {
    if (absl::ConsumePrefix(&line, "--index-url ")) return std::string(line);
  }
  return jobs::WorkerFailure(spec.what, exit, "set `pypi_index` in the daemon's configuration");
}

std::optional<std::string> Uv::ConfiguredIndex() const {
  if (!config_.pypi_index().empty()) return config_.pypi_index();
  for (const char* name : {"UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"}) {
    if (const std::string* url = Find(workers_.network(), name)) return *url;
  }
  const std::string home = GetVariable("HOME").value_or("/nonexistent");
  for (const std::string& file :
       Strings{JoinPath(home, ".config/pip/pip.conf"), JoinPath(home, ".pip/pip.conf"),
               "/etc/pip.conf", "/etc/xdg/pip/pip.conf"}) {
    if (auto url = IndexInPipConfig(ReadFile(file).value_or(""))) return url;
  }
  return std::nullopt;
}

StatusOr<std::string> Uv::Locate(const Catalog& catalog, jobs::Job& job) {
  if (!config_.uv().empty()) return RealPath(config_.uv());
  const auto system = FindProgram("uv", GetVariable("PATH").value_or(kSystemPath));
  // Without a sandbox to mount it into, a uv in root's home may be out of the worker's reach.
  const bool reachable = workers_.sandboxed() || (system && !IsWithin(*system, "/root"));
  if (system && reachable && IsBinary(*system)) return RealPath(*system);

  const std::string folder =
      JoinPath(config_.state_dir(), "tools", StrCat("uv-", catalog.packages().uv_version()));
  const std::lock_guard lock(install_mutex_);
  if (!Exists(folder)) RETURN_IF_ERROR(InstallUv(catalog, folder, job));
  return JoinPath(folder, "uv");
}

Strings Uv::Installed() const {
  Strings paths = {config_.uv(),
                   FindProgram("uv", GetVariable("PATH").value_or(kSystemPath)).value_or("")};
  const std::string tools = JoinPath(config_.state_dir(), "tools");
  for (const std::string& name : ListDir(tools)) {
    if (name.starts_with("uv-") && !name.ends_with(".new"))
      paths.push_back(JoinPath(tools, name, "uv"));
  }
  std::erase_if(paths, std::not_fn(IsBinary));
  return paths;
}

StatusOr<std::string> Uv::FindPypiIndex(const std::string& uv, const v1::Python& python,
                                        jobs::Job& job) {
  std::optional<std::string> index = ConfiguredIndex();
  if (!index) {
    ASSIGN_OR_RETURN(index, DefaultIndexOfUv(uv, python, job));
  }
  RETURN_IF_ERROR(CheckIndexUrl(*index));
  return *index;
}

}  // namespace mlstack::change
