// Expands the names given to `install`, and decides where each component goes: into a stack or onto
// the system. Here a "set" is a named group of components in the catalog.
#pragma once

#include <functional>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/stack.pb.h"

namespace mlstack::plan {

struct WantedComponent {
  std::string id;
  // False for a member of a set and for an optional name. An install can leave those out.
  bool required = false;
  std::optional<std::string> bound;
};

// Returns the components that these names of components and sets stand for. A component's name may
// end in a bound on its version.
StatusOr<std::vector<WantedComponent>> ExpandNames(const Catalog& catalog, const Strings& names,
                                                   const Strings& optional_names = {});

// Returns the channels that a new stack could be on, best first: the automatic choice, and the
// other released ones that run the GPUs as well as it does.
Strings EqualChannels(const Catalog& catalog, const v1::Machine& machine, const Strings& targets);

// Splits an install by where each component goes: the system first, and then each stack. A member
// of a set that cannot be installed here is left out, with a notice. `active` returns a stack's
// current recipe.
StatusOr<v1::Route> RouteInstall(const Catalog& catalog, const v1::Machine& machine,
                                 const v1::RouteRequest& request,
                                 const std::function<v1::Recipe(const std::string& stack)>& active);

}  // namespace mlstack::plan
