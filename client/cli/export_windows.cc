#include "client/cli/export_windows.h"

#include "client/cli/job_view.h"
#include "client/user/own_output.h"
#include "client/user/owner.h"
#include "common/base/files.h"

namespace mlstack::cli {

StatusOr<int> ExportForWindows(Daemon& daemon, const Invocation& invocation) {
  if (invocation.bundle || invocation.generation)
    return BadInput("--bundle and --generation are not for Windows", "see `mlstack export --help`");
  const std::string folder = invocation.output.empty() ? "mlstack-windows" : invocation.output;
  v1::ExportForWindowsRequest request;
  request.set_stack(invocation.stack);
  request.set_channel(invocation.channel);
  for (const std::string& name : invocation.arguments) request.add_components(Printable(name));
  request.mutable_targets()->Assign(invocation.targets.begin(), invocation.targets.end());
  // Before gigabytes are fetched.
  RETURN_IF_ERROR(AsOwnerOf(folder, [&] {
    if (MakeDirs(folder).ok() && ::access(JoinPath(folder, ".").c_str(), W_OK) == 0)
      return absl::OkStatus();
    return BadInput(StrCat("cannot write to the folder ", folder), "give -o another");
  }));
  const std::string lock = JoinPath(folder, "pylock.toml");
  const std::string script = JoinPath(folder, "install.ps1");
  for (const std::string& file : {lock, script})
    RETURN_IF_ERROR(CheckReplaceable(file, Output::kExport, invocation.force));
  JobView view(daemon, invocation);
  ASSIGN_OR_RETURN(const v1::JobResult result, daemon.Run(request, view.Listener()));
  if (result.has_error()) return view.Conclude(result);
  RETURN_IF_ERROR(
      WriteOutput(lock, Output::kExport, invocation.force, result.windows().lock(), 0666));
  RETURN_IF_ERROR(
      WriteOutput(script, Output::kExport, invocation.force, result.windows().script(), 0666));
  Say(StrCat("Wrote pylock.toml and install.ps1 to ", folder,
             ". On Windows, run:\n  powershell -ExecutionPolicy Bypass -File install.ps1"));
  SayNotice("native Windows is alpha");
  return view.Conclude(result);
}

}  // namespace mlstack::cli
