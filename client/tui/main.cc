// mlstack-tui. It is a separate program, so that `mlstack` does not load ncurses for a command.

#include "client/tui/screens.h"
#include "common/base/mlstack_version.h"

namespace mlstack::tui {
namespace {

constexpr char kHelp[] = R"(The screens of mlstack: a guided first install, and then a dashboard.
Usage: mlstack-tui [OPTIONS]

Options:
  -h,--help                   Print this help message and exit
  --version                   Display program version information and exit

`mlstack` starts it when it is given no command. The last line of each screen
names its keys. NO_COLOR turns colours off.)";

// Returns only if the screens cannot be shown.
Status Show() {
  if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0)
    return BadInput("the screens need a terminal", "give a command: see `mlstack --help`");
  ASSIGN_OR_RETURN(const v1::DaemonStatus status, Daemon().Ask(v1::GetStatusRequest()));
  ASSIGN_OR_RETURN(auto display, Display::Open());
  App app(*display, status);
  const auto own_job = [&] {
    return std::ranges::find(app.live().status.jobs(), ::getuid(), &v1::JobSummary::uid);
  };
  if (own_job() != app.live().status.jobs().end()) {
    app.Push(Attached(app, *own_job()));
  } else if (status.stacks().empty()) {
    app.Push(HardwareStep(app));
  }
  app.Run(
      {StacksTab(app), UpdatesTab(app), GpusTab(app), DoctorTab(app), BenchTab(app), JobsTab(app)});
  display.reset();
  if (own_job() != app.live().status.jobs().end())
    Say(StrCat("Job ", own_job()->id(), " goes on. `mlstack` or `mlstack attach` finds it again."));
  // Other threads are still waiting for the daemon.
  ::_exit(0);
}

int TuiMain(const Strings& words) {
  if (words == Strings{"--version"} || words == Strings{"--help"} || words == Strings{"-h"}) {
    Print(words[0] == "--version" ? StrCat("mlstack-tui ", kVersion) : kHelp);
    return 0;
  }
  const Status status =
      words.empty() ? Show() : BadInput("it takes no argument", "see `mlstack --help`");
  SayError(status);
  return ExitStatus(status);
}

}  // namespace
}  // namespace mlstack::tui

// NOLINTNEXTLINE(*-exception-escape)
int main(int argc, char** argv) { return mlstack::tui::TuiMain({argv + 1, argv + argc}); }
