#include "daemon/change/commands/commands.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/components.h"
#include "daemon/plan/offers.h"

namespace mlstack::change {

Status FindBuilds(catalog::CatalogSource& catalogs, health::Scanner& scanner,
                  const store::Stacks& stacks, Pipeline& pipeline,
                  const v1::FindBuildsRequest& request, jobs::Job& job) {
  job.Phase("plan");
  ASSIGN_OR_RETURN(const auto catalog, catalogs.Get());
  v1::Generation previous;
  if (!request.stack().empty()) {
    ASSIGN_OR_RETURN(const std::string stack, store::StackName(request.stack()));
    ASSIGN_OR_RETURN(previous, stacks.ActiveOrEmpty(stack));
  }
  const v1::Machine machine = scanner.Scan()->machine;
  v1::Plan outline;
  RETURN_IF_ERROR(plan::ChooseChannel(
      *catalog, machine, {.channel = request.channel(), .targets = ToStrings(request.targets())},
      previous.recipe().components().empty() ? nullptr : &previous.recipe(), outline));
  ASSIGN_OR_RETURN(const std::string id,
                   catalog::FindComponent(*catalog, catalog->projects().torch_component()));
  RETURN_IF_ERROR(plan::AddComponents(*catalog, v1::Recipe(), {id}, outline));
  job.Step(StrCat("Looking for PyTorch builds in channel ", outline.recipe().channel()));
  ASSIGN_OR_RETURN(
      const auto builds,
      pipeline.NewPlanner(*catalog, job, previous, machine.wsl()).FindBuilds(outline.recipe()));
  v1::StackOffer& offer = *job.result().mutable_offer() =
      plan::OfferFor(*catalog, outline.recipe());
  offer.mutable_builds()->Assign(builds.begin(), builds.end());
  return absl::OkStatus();
}

}  // namespace mlstack::change
