// Reads the GPU targets of clang's offload bundles, the containers that hold a HIP program's code
// for each GPU.
#pragma once

#include "gpu/file_span.h"
#include "mlstack/v1/diagnosis.pb.h"

namespace mlstack {

bool IsBundle(string_view head);

// Adds the targets of each of clang's offload bundles in `span`, and stops at the first damage.
// Only a bundle's directory is read or decompressed, so the size of its code costs nothing.
Status ReadBundles(const FileSpan& span, v1::KernelFile& file);

}  // namespace mlstack
