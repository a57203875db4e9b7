#include "client/cli/examine.h"
#include "client/doctor/mends.h"
#include "client/doctor/report.h"
#include "client/user/own_output.h"

namespace mlstack::cli {
namespace {

// False after a dry run.
StatusOr<bool> Agree(const Invocation& invocation, const v1::FileFixes& batch,
                     string_view heading) {
  Say(heading);
  for (const v1::FileFix& mend : batch.mends()) Say(StrCat("  ", MendText(mend)));
  if (invocation.dry_run) return false;
  RETURN_IF_ERROR(AskToGoAhead(invocation));
  return true;
}

StatusOr<int> Undo(const Invocation& invocation) {
  ASSIGN_OR_RETURN(const std::string journal, JournalFolder());
  ASSIGN_OR_RETURN(const v1::FileFixes batch, LastMends(journal));
  ASSIGN_OR_RETURN(const bool go,
                   Agree(invocation, batch, "These changes were made, and will be taken back:"));
  if (go) {
    RETURN_IF_ERROR(UndoLastMends(journal));
    Say("Done.");
  }
  if (invocation.json) PrintJson(batch);
  return 0;
}

StatusOr<int> Fix(const Invocation& invocation, const v1::Findings& found) {
  v1::FileFixes batch;
  for (const v1::Finding& finding : found.findings())
    batch.mutable_mends()->MergeFrom(finding.mends());
  if (batch.mends().empty()) {
    Say("None of these has a fix that can be undone. Their commands are above.");
    return 1;
  }
  ASSIGN_OR_RETURN(const std::string journal, JournalFolder());
  ASSIGN_OR_RETURN(const bool go, Agree(invocation, batch, "\nThese changes can be undone:"));
  if (!go) return 1;
  RETURN_IF_ERROR(ApplyMends(batch, journal));
  const size_t left = std::ranges::count(found.findings(), 0, &v1::Finding::mends_size);
  Say(StrCat(
      "Done. Variables change in a new login. `mlstack doctor --undo` takes this back.",
      left == 0
          ? ""
          : StrCat("\nLeft for you, with the commands above: ", Counted(left, "problem"), ".")));
  return left == 0 ? 0 : 1;
}

Status WriteReport(const Exam& exam, const std::string& file, bool force) {
  // Root may have examined as another user.
  const Identity examined{.home = exam.Variable("HOME"), .user = exam.Variable("USER")};
  const Identity caller = CallersIdentity();
  std::string text = BugReport(exam);
  if (examined.home != caller.home) text = Redacted(text, examined);
  text = Redacted(text, caller);
  if (file.empty() || file == "-") {
    Print(text);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(WriteOutput(file, Output::kDoctorReport, force, text + "\n", 0666));
  Say(StrCat("Wrote ", file, ". Read it before you send it."));
  return absl::OkStatus();
}

StatusOr<int> RunDoctor(Daemon& daemon, const Invocation& invocation) {
  const std::array modes = {invocation.fix, invocation.undo, invocation.report};
  if (std::ranges::count(modes, true) > 1 || (invocation.report && invocation.json) ||
      (!invocation.report && !invocation.arguments.empty())) {
    return BadInput("give only one of --fix, --undo and --report, and a FILE only with --report",
                    "to examine an environment: mlstack doctor --python PATH");
  }
  for (const std::string& folder : invocation.rocm) {
    if (!Exists(folder))
      return BadInput(StrCat("there is no folder ", folder),
                      "give --rocm the top of a ROCm install");
  }
  if (invocation.undo) return Undo(invocation);
  ASSIGN_OR_RETURN(const auto examination,
                   Examination::Run(daemon, invocation, Examination::Scope::kEnvironment));
  const v1::Findings found = examination->Findings();
  if (invocation.report) {
    RETURN_IF_ERROR(WriteReport(examination->exam(),
                                invocation.arguments.empty() ? "" : invocation.arguments[0],
                                invocation.force));
  } else if (invocation.json) {
    PrintJson(found);
  } else {
    Print(StrCat(FactsText(found), "\n\n",
                 found.findings().empty() ? "No problem was found." : FindingsText(found)));
  }
  if (found.findings().empty()) return 0;
  if (invocation.fix) return Fix(invocation, found);
  const size_t mendable =
      found.findings_size() - std::ranges::count(found.findings(), 0, &v1::Finding::mends_size);
  if (mendable > 0 && !invocation.report)
    Say(StrCat("\nWith --fix, doctor can mend ", mendable, " of these."));
  return 1;
}

constexpr std::array kDoctorFlags = {
    kPythonFlag,
    Flag{"--rocm", &Invocation::rocm, "Look for ROCm here first; may be repeated", "DIR"},
    Flag{"--fix", &Invocation::fix, "Offer the fixes that can be undone"},
    Flag{"--undo", &Invocation::undo, "Take the last --fix back"},
    Flag{"--report", &Invocation::report, "Write a redacted text for a bug report"},
    Flag{"--force", &Invocation::force, "With --report: replace a FILE that is no report"}};

}  // namespace

const Command kDoctor = {
    .name = "doctor",
    .summary = "Find what keeps ROCm from working, on this machine and in any venv",
    .details =
        R"(It examines the active venv or conda environment, else the stack, else python3.
Run it as the user who has the problem: it needs no root, and does not import
torch. Root examines and mends a user's environment as that user. The exit
status is 1 if it finds a problem.

Examples:
  mlstack doctor --python ~/ComfyUI/venv
  mlstack doctor --fix
  mlstack doctor --report report.txt)",
    .options = kStack | kJson | kConfirm | kPaths,
    .flags = kDoctorFlags,
    .arguments = {.name = "FILE", .help = "For --report (default: standard output)", .most = 1},
    .run = RunDoctor};

}  // namespace mlstack::cli
