#include "daemon/base/logins.h"
#include "daemon/plan/channel.h"
#include "daemon/plan/offers.h"
#include "daemon/plan/route.h"
#include "daemon/service/queries/queries.h"

namespace mlstack::service {

StatusOr<v1::ProjectRules> DescribeProjectRules(catalog::CatalogSource& catalogs,
                                                health::Scanner& scanner,
                                                const store::Stacks& stacks,
                                                const change::Pipeline& pipeline,
                                                const v1::GetProjectRulesRequest& request) {
  ASSIGN_OR_RETURN(const auto catalog, catalogs.Get());
  const v1::Machine machine = scanner.Scan()->machine;
  const plan::ChannelRequest asked{Folded(request.channel()), ToStrings(request.targets())};
  v1::Plan wanted;
  const Status chosen = plan::ChooseChannel(*catalog, machine, asked, nullptr, wanted);
  // While the driver is down, the stacks that exist are still of use.
  if (!asked.channel.empty() || !asked.targets.empty()) RETURN_IF_ERROR(chosen);

  v1::ProjectRules rules;
  *rules.mutable_facts() = catalog->projects();
  rules.mutable_facts()->mutable_cuda_packages()->MergeFrom(catalog->packages().cuda());
  *rules.mutable_pythons() = catalog->packages().managed_pythons();
  rules.set_lacks_gpu(chosen.ok() && asked.channel.empty() &&
                      catalog->channel().at(wanted.recipe().channel()).rocm().empty());
  ASSIGN_OR_RETURN(const std::string named, store::StackName(request.stack()));
  if (request.has_generation()) {
    ASSIGN_OR_RETURN(const v1::Generation generation, stacks.Get(named, request.generation()));
    *rules.add_stacks() = plan::OfferFor(*catalog, generation, wanted.recipe(), asked.channel);
  }
  for (const std::string& stack : request.has_generation() ? Strings() : stacks.Names()) {
    const auto is_own = [&](const auto& entry) { return entry.second.stack() == stack; };
    if (!request.stack().empty() && stack != named) continue;
    const auto active = stacks.RequireActive(stack);
    if (!request.stack().empty()) RETURN_IF_ERROR(active.status());
    // A stack that cannot be read serves nothing, but its name is taken.
    v1::StackOffer& offer = *rules.add_stacks();
    if (active.ok()) offer = plan::OfferFor(*catalog, *active, wanted.recipe(), asked.channel);
    offer.mutable_generation()->set_stack(stack);
    offer.set_belongs_to_app(std::ranges::any_of(catalog->component(), is_own));
  }
  for (const std::string& id : asked.channel.empty()
                                   ? plan::EqualChannels(*catalog, machine, asked.targets)
                                   : Strings{asked.channel})
    rules.add_channels(id);
  for (const std::string& path : pipeline.uv().Installed()) rules.add_uvs(Printable(path));
  for (const std::string& path : pipeline.pythons().Installed(*catalog))
    rules.add_interpreters(Printable(path));
  if (const auto index = pipeline.uv().ConfiguredIndex())
    rules.set_index(Printable(base::PublicIndex(*index)));
  return rules;
}

}  // namespace mlstack::service
