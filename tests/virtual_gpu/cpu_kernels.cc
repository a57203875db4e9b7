// A kernel with barriers gets a fiber for each thread of a block.

#include "tests/virtual_gpu/cpu_kernels.h"

#include <ucontext.h>

#include <array>
#include <cmath>
#include <csetjmp>
#include <cstring>
#include <memory>

#define KERNEL inline
#define DEVICE inline
#define SHARED static thread_local

namespace mlstack::kernel {
namespace {

// swapcontext makes a system call, so it only starts each fiber, and jumps do the rest.
struct Fibers {
  std::jmp_buf scheduler;
  std::array<std::jmp_buf, kBlock> threads;
  std::array<std::array<char, 32768>, kBlock> stacks;
  void (*function)(Arguments);
  Arguments arguments;
  u32 running;
};

thread_local u32 thread_id;
thread_local u32 block_id;
// Null while threads run one after the other.
thread_local Fibers* fibers;

u32 ThreadId() { return thread_id; }
u32 BlockId() { return block_id; }
float Exp2(float x) { return std::exp2(x); }
float Sqrt(float x) { return std::sqrt(x); }
void AtomicAdd(u32* sum, u32 amount) { *sum += amount; }

[[gnu::noinline]] void Switch(std::jmp_buf& from, std::jmp_buf& to) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
}

void Barrier() {
  if (fibers != nullptr) Switch(fibers->threads.at(thread_id), fibers->scheduler);
}

void ServeAsThread() {
  while (true) {
    Barrier();
    fibers->function(fibers->arguments);
    --fibers->running;
  }
}

[[gnu::noinline]] void StartFiber() {
  ucontext_t context;
  (void)::getcontext(&context);
  context.uc_stack = {.ss_sp = fibers->stacks.at(thread_id).data(),
                      .ss_size = sizeof(fibers->stacks[0])};
  context.uc_link = nullptr;
  ::makecontext(&context, ServeAsThread, 0);
  if (_setjmp(fibers->scheduler) == 0) ::setcontext(&context);
}

Fibers& OwnFibers() {
  static thread_local std::unique_ptr<Fibers> own;
  if (own) return *own;
  own = std::make_unique_for_overwrite<Fibers>();
  fibers = own.get();
  for (thread_id = 0; thread_id < kBlock; ++thread_id) StartFiber();
  return *own;
}

// All threads of these kernels pass the same barriers, so they end in the same round.
void RunBlockOnFibers() {
  for (fibers->running = kBlock; fibers->running > 0;) {
    for (thread_id = 0; thread_id < kBlock; ++thread_id)
      Switch(fibers->scheduler, fibers->threads.at(thread_id));
  }
}

}  // namespace
}  // namespace mlstack::kernel

#include "tests/standins/hip/portable.h"

namespace virtual_gpu {
namespace {

using namespace mlstack::kernel;

// The kernel that the check of the component `rocm` compiles. Its one argument is an array.
void Square(Arguments args) {
  int& number = static_cast<int*>(const_cast<void*>(args.a))[ThreadId()];
  number *= number;
}

}  // namespace

const Kernel* FindKernel(const std::string& name) {
  static constexpr auto kKernels = std::to_array<Kernel>({{"vector_add", vector_add, false},
                                                          {"copy_words", copy_words, false},
                                                          {"write_pattern", write_pattern, false},
                                                          {"check_pattern", check_pattern, false},
                                                          {"compare_words", compare_words, false},
                                                          {"gemm_fp32", gemm_fp32, true},
                                                          {"gemm_fp16", gemm_fp16, true},
                                                          {"softmax", softmax, true},
                                                          {"rmsnorm", rmsnorm, true},
                                                          {"attention", attention, true},
                                                          {"square", Square, false}});
  for (const Kernel& kernel : kKernels) {
    if (name == kernel.name) return &kernel;
  }
  return nullptr;
}

void RunKernel(const Kernel& kernel, const Launch& launch, const Arguments& arguments) {
  fibers = kernel.has_barriers && launch.barriers ? &OwnFibers() : nullptr;
  if (fibers != nullptr) {
    fibers->function = kernel.function;
    fibers->arguments = arguments;
  }
  for (block_id = 0; block_id < launch.blocks; ++block_id) {
    if (fibers != nullptr) {
      RunBlockOnFibers();
    } else {
      for (thread_id = 0; thread_id < launch.threads; ++thread_id) kernel.function(arguments);
    }
  }
}

}  // namespace virtual_gpu
