// Workers run the executable of their parent, which here is the test program. The linker makes this
// function the entry point, ahead of Catch2's main.

#include "daemon/jobs/sandbox/supervisor.h"
#include "daemon/tasks/dispatch.h"

extern "C" int __real_main(int argc, char** argv);

extern "C" int __wrap_main(int argc, char** argv) {
  if (argc == 2 && mlstack::string_view(argv[1]) == mlstack::jobs::kWorkerFlag)
    return mlstack::jobs::SupervisorMain({}, mlstack::tasks::RunBuiltinTask);
  return __real_main(argc, argv);
}
