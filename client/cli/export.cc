#include <sys/stat.h>

#include "client/cli/export_windows.h"
#include "client/user/own_output.h"
#include "client/user/owner.h"
#include "client/user/scripts.h"
#include "common/base/files.h"
#include "common/base/json.h"

namespace mlstack::cli {
namespace {

Status CheckOutput(const std::string& file, bool bundle) {
  // The file is replaced in one step, which must not happen to a device or a pipe.
  if (struct stat info{}; ::stat(file.c_str(), &info) == 0 &&
                          (!S_ISREG(info.st_mode) || file.starts_with("/dev/std"))) {
    return BadInput(StrCat(file, " is not a regular file"),
                    "name one; without a name, a lock goes to standard output");
  }
  const std::string name = Folded(file);
  if (name.ends_with("gz") || name.ends_with(".zst") || name.ends_with(".zip")) {
    return BadInput("export does not compress", "name a .toml for a lock, or a .tar with --bundle");
  }
  if (bundle || !name.ends_with(".tar")) return absl::OkStatus();
  return BadInput(StrCat(file, " would hold only a lock"), "add --bundle, or name a .toml");
}

StatusOr<int> RunExport(Daemon& daemon, const Invocation& invocation) {
  const std::string platform = Folded(invocation.platform);
  if (platform == "windows") return ExportForWindows(daemon, invocation);
  if (!platform.empty() && platform != "linux")
    return BadInput(StrCat("there is no platform named `", platform, "`"), "give linux or windows");
  if (invocation.arguments.size() > 1 || !invocation.channel.empty())
    return BadInput("components and --channel are for --platform windows",
                    "give one FILE, and the stack with --stack");
  std::string file = invocation.arguments.empty() ? invocation.output : invocation.arguments[0];
  if (file == "-") file.clear();
  if ((invocation.bundle && file.empty()) ||
      (!invocation.output.empty() && !invocation.arguments.empty())) {
    return BadInput("give one file to write", "as in: mlstack export --bundle stack.tar");
  }
  RETURN_IF_ERROR(CheckOutput(file, invocation.bundle));
  RETURN_IF_ERROR(CheckReplaceable(file, Output::kExport, invocation.force));
  v1::ExportRequest request;
  request.set_stack(invocation.stack);
  if (invocation.generation) request.set_generation(*invocation.generation);
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  ASSIGN_OR_RETURN(const v1::Exported exported, daemon.Ask(request));
  const v1::Generation& generation = exported.generation();
  if (invocation.bundle) {
    Say(StrCat("Packing ", Counted(generation.packages_size(), "package")));
    const std::string order =
        StrCat(R"({"file": )", JsonString(file), R"(, "exported": )", ToJson(exported), "}");
    const auto pack = [&] {
      return RunScript(generation.recipe().python().path(), "bundle/pack_bundle.py", order);
    };
    ASSIGN_OR_RETURN(const int status, AsOwnerOf(file, pack));
    if (status != 0) return 1;
  } else if (!file.empty()) {
    RETURN_IF_ERROR(
        WithHint(WriteOutput(file, Output::kExport, invocation.force, exported.lock(), 0666),
                 "name a file in a folder that you can write"));
  }
  if (invocation.json) {
    PrintJson(exported);
  } else if (file.empty()) {
    PrintExactly(exported.lock());
  }
  if (!file.empty())
    Say(StrCat("Wrote generation ", generation.id(), " of stack ", generation.stack(), " to ",
               file));
  return 0;
}

constexpr std::array kExportFlags = {
    Flag{"--bundle", &Invocation::bundle,
         "Write an archive with the packages, for a machine with no network"},
    Flag{"-o,--output", &Invocation::output, "The same as FILE; for Windows, a folder", "FILE"},
    Flag{"--force", &Invocation::force, "Replace a file that mlstack did not write"},
    kGenerationFlag,
    Flag{"--target", &Invocation::targets, "Refuse unless it has kernels for this GPU", "gfxN"},
    Flag{"--platform", &Invocation::platform,
         "With windows: a lock and a script for native Windows (alpha)", "NAME"},
    Flag{"--channel", &Invocation::channel, "For Windows: latest or nightly", "NAME"}};

}  // namespace

const Command kExport = {
    .name = "export",
    .summary = "Write a lock or a bundle that gives the same stack elsewhere",
    .details =
        R"(For a GPU that is not in this machine, first build a stack with `install
--target`.

Examples:
  mlstack export pylock.toml
  mlstack export --bundle stack.tar
  mlstack export --platform windows --target gfx1201 pytorch triton)",
    .options = kStack | kJson | kPaths,
    .flags = kExportFlags,
    .arguments = {.name = "FILE",
                  .help = "Default: standard output. For Windows: components",
                  .most = kMany},
    .run = RunExport};

}  // namespace mlstack::cli
