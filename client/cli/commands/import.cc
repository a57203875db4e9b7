#include "client/bundle/bundle.h"
#include "client/cli/job_view.h"

namespace mlstack::cli {
namespace {

class ImportCommand final : public Command {
  const std::string& stack_ = StackOption();
  const JobOptions& job_ = JobFlags({.confirm = true, .verbose = true});
  const Strings& targets_ =
      Text<Strings>("--target", "Take it for this GPU, whatever is in this machine", "gfxN");
  const Strings& file_ =
      Positional("FILE", "What `mlstack export` wrote", Count::kOne, ArgumentKind::kPath);

  StatusOr<int> Run(Daemon& daemon) override {
    auto request = ForStack<v1::ImportRequest>(stack_);
    Assign(request.mutable_targets(), targets_);
    // Even with --yes the plan comes first, since it needs only the manifest and not gigabytes of
    // wheels.
    flows::Job job =
        flows::JobFor(request, job_.dry_run ? flows::Start::kDryRun : flows::Start::kPlanFirst);
    job.runs_without_plan = false;
    job.run = [this, run = job.run](Daemon& to, bool dry_run, const flows::Consent& consent,
                                    const Daemon::OnEvent& on_event) -> StatusOr<v1::JobResult> {
      const Parts parts = dry_run ? Parts::kManifest : Parts::kWheels;
      RETURN_IF_ERROR(
          to.Upload([&](const TakePiece& take) { return ReadImport(file_[0], parts, take); }));
      return run(to, dry_run, consent, on_event);
    };
    return RunFlow(daemon, job_, flows::JobFlow(job));
  }
};

}  // namespace

extern const CommandSpec kImport = {
    .name = "import",
    .summary = "Make a stack what a lock or a bundle says",
    .details = R"(The GPUs, the Python and glibc are checked first, and every file's hash after.
The result is a generation like any other: checked, and with the old one to roll
back to.

Example:
  mlstack import stack.tar -y)",
    .create = Create<ImportCommand>};

}  // namespace mlstack::cli
