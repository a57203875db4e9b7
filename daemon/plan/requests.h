// Reads what a user asks of a stack beyond components' names: bounds on their versions, plain
// packages and the Python. The recipe remembers each of them.
#pragma once

#include <optional>
#include <string>

#include "daemon/catalog/catalog.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::plan {

// The bound that ends an earlier one.
inline constexpr char kNoBound[] = "==*";

struct BoundedName {
  std::string name;
  std::optional<std::string> bound;
};

// Splits "pytorch==2.13" into its name and its bound. A version of one or two numbers after `==`
// stands for its whole series.
StatusOr<BoundedName> SplitBound(const std::string& written);

// Returns a component for the plain package that `requirement` names.
StatusOr<v1::InstalledComponent> PlainPackage(const std::string& requirement);
// Returns the id that the plain package of this name has in a recipe.
std::string PlainPackageId(const std::string& name);

// Sets the recipe's Python series to `written`, or to that of `previous` if `written` is empty.
Status RequestPython(const std::string& written, const v1::Recipe& previous, v1::Recipe& recipe);

// Whether the change lets torch, Triton and ROCm move. It does if the catalog has changed the
// requirements of a core component, or if a new bound excludes the installed version.
bool MovesCore(const Catalog& catalog, const v1::Generation& previous, const v1::Recipe& next);

}  // namespace mlstack::plan
