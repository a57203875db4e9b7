#include "daemon/catalog/packages/candidates.h"

#include "tests/unit/testing.h"

namespace mlstack::testing {
namespace {

TEST_CASE("each version gets the one file that suits this Python best") {
  v1::Python python;
  python.set_version("3.12.1");
  python.set_abi("cp312");
  python.set_arch("x86_64");
  python.set_glibc("2.36");
  worker::Listing listing;
  for (const char* name :
       {"a_b-1.0.tar.gz", "a_b-1.0-py2.py3-none-any.whl",
        "a_b-1.0-cp38-abi3-manylinux2014_x86_64.whl",
        "a_b-1.0-cp312-cp312-manylinux_2_28_x86_64.whl",
        "a_b-2.0-cp312-cp312-manylinux_2_39_x86_64.whl", "a-b-2.0.tar.gz",
        "a_b-3.0-cp313-cp313-linux_x86_64.whl", "a_b-3.0-cp312-cp312-linux_aarch64.whl",
        "a_b-4.0-cp312-cp312-linux_x86_64.whl", "other-5.0-py3-none-any.whl",
        "a_b-6.0-py3-none-any.whl"}) {
    listing.add_files()->set_filename(name);
  }
  listing.mutable_files()->rbegin()->set_requires_python(">=3.13");
  Strings chosen;
  for (const catalog::Candidate& candidate : catalog::Candidates("a-b", listing, python)) {
    chosen.push_back(candidate.file.filename());
  }
  CHECK(chosen == Strings{"a_b-4.0-cp312-cp312-linux_x86_64.whl", "a-b-2.0.tar.gz",
                          "a_b-1.0-cp312-cp312-manylinux_2_28_x86_64.whl"});
}

}  // namespace
}  // namespace mlstack::testing
