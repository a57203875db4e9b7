// Chooses, among the files that a package index lists, those that suit a given Python.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/python/version.h"
#include "mlstack/internal/worker.pb.h"

namespace mlstack::catalog {

// The parts of the file name of a wheel or a source archive.
struct FileName {
  // Returns nothing unless the file is a wheel or a source archive of the project `name`.
  static std::optional<FileName> Parse(string_view filename, const std::string& name);

  Version version;
  // The wheel's compatibility tags, which are empty for a source archive.
  Strings pythons;
  Strings abis;
  Strings platforms;
  uint64_t build = 0;

  bool IsWheel() const { return !pythons.empty(); }
};

struct Candidate {
  Version version;
  worker::IndexFile file;
  bool is_wheel = false;
};

// Returns the best file for this Python of each version of `name`, newest first.
std::vector<Candidate> Candidates(const std::string& name, const worker::Listing& listing,
                                  const v1::Python& python);

// Whether the resolver may be shown this version.
bool IsOffered(const worker::Offer& offer, const std::string& name, const Version& version);

// Whether the index's file is the one that the package was installed from.
bool IsFileOf(const v1::Package& package, const worker::IndexFile& file);

}  // namespace mlstack::catalog
