#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/python/version.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::catalog {

// What a distribution's file name says.
struct FileName {
  // Takes a wheel, or a source archive of the project `name`.
  static std::optional<FileName> Parse(string_view filename, const std::string& name);

  Version version;
  // These are empty for a source archive.
  Strings pythons;
  Strings abis;
  Strings platforms;
  uint64_t build = 0;

  bool IsWheel() const { return !pythons.empty(); }
};

// How well a file suits this Python, higher being better. A source archive scores least, and a
// wheel that cannot run there has no score.
std::optional<int> Fit(const FileName& file, const v1::Python& python);

struct Candidate {
  Version version;
  worker::IndexFile file;
  bool is_wheel = false;
};

// For each version of `name`, the one file that this Python should get. Newest first.
std::vector<Candidate> Candidates(const std::string& name, const worker::Listing& listing,
                                  const v1::Python& python);

// Whether the resolver may be shown this version.
bool IsOffered(const worker::Offer& offer, const std::string& name, const Version& version);

// Whether the index's file is the one that the package was installed from.
bool IsFileOf(const v1::Package& package, const worker::IndexFile& file);

}  // namespace mlstack::catalog
