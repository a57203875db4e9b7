// mlstackd is two programs in one file: the daemon, and with --worker the sandboxed process that
// the daemon starts for each task.

#include "common/base/command_line.h"
#include "common/base/mlstack_version.h"
#include "daemon/base/log.h"
#include "daemon/jobs/sandbox/supervisor.h"
#include "daemon/service/serve.h"
#include "daemon/tasks/dispatch.h"

namespace mlstack {
namespace {

int Main(int argc, char** argv) {
  if (argc > 1 && string_view(argv[1]) == jobs::kWorkerFlag) {
    return jobs::SupervisorMain(Strings(argv + 2, argv + argc), tasks::RunBuiltinTask);
  }
  service::ServeOptions options;
  CommandLine app("The daemon of mlstack. It stays in the foreground.", "mlstackd");
  app.add_option("--config", options.config,
                 "Configuration (default: /etc/mlstack/mlstackd.toml for root, else "
                 "~/.config/mlstack/mlstackd.toml)")
      ->type_name("FILE");
  app.add_option("--exit-when-idle", options.idle_seconds, "Exit after this long without a client")
      ->type_name("SECONDS");
  app.set_version_flag("--version", StrCat("mlstackd ", kVersion));
  if (const auto ended = app.Read(argc, argv)) return *ended;
  const Status status = service::Serve(options);
  if (status.ok()) return 0;
  const auto hint = HintOf(status);
  base::Log(base::Level::kError, StrCat(status.message(), hint ? "; " : "", hint.value_or("")));
  return Is(Reason::kBadInput, status) ? 2 : 1;
}

}  // namespace
}  // namespace mlstack

int main(int argc, char** argv) { return mlstack::Main(argc, argv); }  // NOLINT(*-exception-escape)
