#include "client/cli/command.h"
#include "client/render/plan_text.h"
#include "common/base/json.h"

namespace mlstack::cli {
namespace {

void ShowHistory(const v1::History& history) {
  std::vector<Strings> generations = {{"  GEN", "CREATED", "CHANNEL", "COMPONENTS", "MADE BY"}};
  for (const v1::GenerationSummary& generation : history.generations()) {
    generations.push_back({StrCat(generation.active() ? "* " : "  ", generation.id()),
                           generation.created(), ChannelText(generation.recipe()),
                           ComponentsText(generation.recipe()), generation.action()});
  }
  Print(history.generations().empty() ? StrCat("Stack ", history.stack(), " has no generation.")
                                      : FormatTable(generations));
  std::vector<Strings> jobs = {{"JOB", "CREATED", "UID", "STATE", "ACTION"}};
  for (const v1::JobSummary& job : history.jobs()) {
    jobs.push_back(
        {StrCat(job.id()), job.created(), StrCat(job.uid()), Word(job.state()), job.action()});
  }
  if (!history.jobs().empty()) Print(StrCat("\n", FormatTable(jobs, "  ")));
}

class HistoryCommand final : public Command {
  const std::string& stack_ = StackOption();
  const bool& json_ = JsonFlag();
  const fleet::Options& hosts_ = HostOptions();

  StatusOr<int> Run(Daemon& daemon) override {
    if (hosts_.names_hosts())
      return fleet::Run(hosts_, {.command = "history", .stack = stack_, .json = json_});
    return PrintReply(daemon.Ask(ForStack<v1::GetHistoryRequest>(stack_)), json_, ShowHistory);
  }
};

}  // namespace

extern const CommandSpec kHistory = {
    .name = "history",
    .summary = "List the generations of a stack, and its recent jobs",
    .details = R"(A star marks the active generation. `mlstack rollback N` makes another one
active.

Example:
  mlstack history --stack default)",
    .create = Create<HistoryCommand>};

}  // namespace mlstack::cli
