#include "daemon/probes/program.h"

#include "common/base/include_file.h"

MLSTACK_INCLUDE_FILE(probe_program, MLSTACK_PROBE_PATH);

namespace mlstack::probes {

string_view ProbeProgram() {
  return {probe_program, static_cast<size_t>(probe_program_end - probe_program)};
}

}  // namespace mlstack::probes
