// The wheel format: where the metadata is, where each file is installed, and which scripts the
// entry points need.
#pragma once

#include <string>
#include <vector>

#include "daemon/tasks/unpack/zip.h"
#include "mlstack/v1/generation.pb.h"

namespace mlstack::tasks {

// The METADATA file of the project `name`.
StatusOr<ZipEntry> FindMetadata(const std::vector<ZipEntry>& entries, const std::string& name);

struct Placement {
  ZipEntry entry;
  // Relative to the store entry.
  std::string path;
};

// Where each file of a wheel belongs. Refuses a path that escapes, or that appears twice.
StatusOr<std::vector<Placement>> PlaceFiles(const std::vector<ZipEntry>& entries,
                                            const std::string& name, const v1::Python& python);

struct Script {
  std::string name;
  std::string body;
};

// The programs that an entry_points.txt asks for.
StatusOr<std::vector<Script>> EntryPointScripts(string_view entry_points);

// The disk space of the unpacked files, with an estimate for their bytecode.
uint64_t DiskBytes(const std::vector<ZipEntry>& entries);

// A digest of the members' names, sizes and CRCs, which can be had without fetching the members.
std::string MembersDigest(const std::vector<ZipEntry>& entries);

}  // namespace mlstack::tasks
