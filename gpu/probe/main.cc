#include <CLI/CLI.hpp>
#include <unistd.h>

#include <fstream>

#include "gpu/probe/outcome.h"
#include "gpu/probe/session.h"

namespace mlstack::probe {
namespace {

int Compile(const std::string& runtime, const std::string& target, const std::string& output) {
  constexpr unsigned kPatienceSeconds = 120;
  ::alarm(kPatienceSeconds);
  try {
    const std::string image = CompileKernels(Hip(runtime), target);
    if (std::ofstream(output, std::ios::binary) << image << std::flush) return 0;
    std::cerr << "cannot write " << output << '\n';
  } catch (const Stop& stop) {
    std::cerr << stop.what() << '\n';
  }
  return 1;
}

int Main(int argc, char** argv) {
  Session session;
  std::string target;
  std::string output_path;
  CLI::App app("Runs test kernels through a HIP runtime. `mlstack diag` is the way to use it.",
               "mlstack-probe");
  app.add_option("--runtime", session.runtime, "The path of libamdhip64")->required();
  app.add_option("--test", session.tests, "Names, with commas between them")
      ->check(CLI::IsMember(TestNames()).description(""))
      ->delimiter(',');
  app.add_option("--gpu", session.gpus, "A PCI address (default: all that the runtime sees)");
  app.add_option("--integrated", session.integrated, "One that is an APU's");
  app.add_option("--shared", session.shared, "One that allocates from the host's memory");
  app.add_flag("--quick", session.quick, "Small sizes and short samples");
  app.add_option("--samples", session.samples, "How many of each measurement");
  app.add_option("--seconds", session.seconds, "How long the memory or the stress test goes on");
  app.add_option("--cache", session.cache.read_from, "A folder of kernels that hipRTC compiled");
  app.add_option("--new-cache", session.cache.write_to, "The folder for more of them");
  auto* output = app.add_option("--output", output_path, "For --compile");
  app.add_option("--compile", target, "Only run hipRTC, for this target")->needs(output);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  // A runtime's own exit handlers may hang or crash, which would say nothing of the GPU.
  ::_exit(target.empty() ? Run(session) : Compile(session.runtime, target, output_path));
}

}  // namespace
}  // namespace mlstack::probe

int main(int argc, char** argv) {  // NOLINT(*-exception-escape)
  return mlstack::probe::Main(argc, argv);
}
