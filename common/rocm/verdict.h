// Ranks health verdicts, and maps them to exit statuses.
#pragma once

#include "mlstack/v1/host.pb.h"

namespace mlstack {

// Whether the verdict is warn, unknown or fail.
inline bool IsProblem(v1::Verdict verdict) {
  return verdict >= v1::VERDICT_WARN && verdict <= v1::VERDICT_FAIL;
}

// Higher is worse. What was not judged ranks below a pass.
inline int Severity(v1::Verdict verdict) { return verdict <= v1::VERDICT_FAIL ? verdict : 0; }

// 0 usable, 1 failed, 2 could not tell.
inline int ExitStatusOf(v1::Verdict verdict) {
  if (verdict == v1::VERDICT_PASS || verdict == v1::VERDICT_WARN) return 0;
  return verdict == v1::VERDICT_FAIL ? 1 : 2;
}

}  // namespace mlstack
