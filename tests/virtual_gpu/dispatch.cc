#include "tests/virtual_gpu/dispatch.h"

#include "tests/virtual_gpu/code_object.h"
#include "tests/virtual_gpu/cpu_kernels.h"
#include "tests/virtual_gpu/events.h"
#include "tests/virtual_gpu/faults.h"
#include "tests/virtual_gpu/runtime_kernels.h"
#include "tests/virtual_gpu/support.h"

namespace virtual_gpu {
namespace {

// The start of the area in which a queue's waves are saved.
struct ContextSaveHeader {
  uint32_t control_stack_offset;
  uint32_t control_stack_size;
  uint32_t wave_state_offset;
  uint32_t wave_state_size;
  uint32_t debug_offset;
  uint32_t debug_size;
  uint64_t error_reason_address;
  uint32_t error_event;
};

// Reports it as the GPU's trap handler does.
void RaiseIllegalInstruction(const Queue& queue) {
  constexpr uint64_t kIllegalInstruction = 1U << 3U;
  const auto& header = At<ContextSaveHeader>(queue.args.ctx_save_restore_address);
  Shared<uint64_t>(header.error_reason_address) = kIllegalInstruction;
  RaiseEvent(header.error_event);
}

// Returns true if a fault has stopped the queue.
bool InjectStop(const Queue& queue, const std::string& kernel) {
  if (const auto file = FaultValue(queue.gpu, "stuck")) std::ifstream(*file).get();
  if (Strikes(queue.gpu, "exit", kernel)) ::_exit(0);
  if (Strikes(queue.gpu, "page_fault", kernel)) {
    RaisePageFault(queue.gpu);
    return true;
  }
  if (Strikes(queue.gpu, "illegal", kernel)) {
    RaiseIllegalInstruction(queue);
    return true;
  }
  return Strikes(queue.gpu, "hang", kernel);
}

}  // namespace

void Dispatch(const Queue& queue, const hsa_kernel_dispatch_packet_t& packet) {
  const std::string name = KernelName(packet.kernel_object);
  if (RunRuntimeKernel(name, packet)) return;
  const Kernel* kernel = FindKernel(name);
  if (kernel == nullptr) NotModelled("the kernel " + name);
  if (InjectStop(queue, name)) return queue.Stall();

  const auto& arguments = *static_cast<const mlstack::kernel::Arguments*>(packet.kernarg_address);
  const Launch launch = {.blocks = packet.grid_size_x / packet.workgroup_size_x,
                         .threads = packet.workgroup_size_x,
                         .barriers = !Strikes(queue.gpu, "unsynced", name)};
  if (!Strikes(queue.gpu, "idle", name)) RunKernel(*kernel, launch, arguments);
  if (Strikes(queue.gpu, "flip", name)) FlipBit(arguments.out);
}

}  // namespace virtual_gpu
