#include "client/cli/command.h"
#include "client/render/change_text.h"

namespace mlstack::cli {
namespace {

StatusOr<int> RunDiff(Daemon& daemon, const Invocation& invocation) {
  if (invocation.arguments.size() > 2)
    return BadInput("diff compares two generations", "see `mlstack diff --help`");
  v1::DiffRequest request;
  for (const std::string& word : invocation.arguments) {
    ASSIGN_OR_RETURN(const uint32_t id, GenerationNumber(word));
    request.has_from() ? request.set_to(id) : request.set_from(id);
  }
  return Report(daemon, invocation, request,
                [](const v1::Difference& difference) { Print(DifferenceText(difference)); });
}

}  // namespace

const Command kDiff = {
    .name = "diff",
    .summary = "Show what differs between two generations",
    .details = R"(Without a number it shows what the active generation changed, and with one how
the active generation differs from that one.

Example:
  mlstack diff 3 5)",
    .options = kStack | kJson,
    .arguments = {.name = "GENERATION", .help = "From, and to", .most = kMany},
    .run = RunDiff};

}  // namespace mlstack::cli
