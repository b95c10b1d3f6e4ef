#include "process/python_help.hpp"

namespace rw::sim {
namespace {

// Null where the usual help serves as it is.
const char* python_help_for(FindingKind kind) {
  switch (kind) {
    case FindingKind::deadlock:
      return "make every rank issue its calls in one order, across groups too, and put sends and "
             "recvs that depend on each other in one dist.batch_isend_irecv; on NCCL a "
             "batched send meets only a batched recv";
    case FindingKind::missing_rank:
      return "every rank of the group must make each collective call, also those inside DDP and "
             "FSDP; look for `if rank == 0`, an early return, or a loop that is shorter on some "
             "ranks (DDP's join() allows for that)";
    case FindingKind::op_mismatch:
      return "every rank of the group must make the same collective calls in the same order, also "
             "those inside forward() and backward(); look for one that some ranks skip after the "
             "last agreed one";
    case FindingKind::count_mismatch:
      return "size the tensors alike on every rank, or use rankwise.all_gather, all_gather_ragged "
             "or all_to_all, which find out unequal lengths themselves; if these are different "
             "tensors, as from a set or dict, go through them in sorted order";
    case FindingKind::dtype_mismatch:
      return "give the tensor the same dtype= on every rank; torch.empty and torch.zeros default "
             "to float32, and torch.tensor takes the type of its Python numbers; with "
             "rankwise.broadcast, receivers pass None and learn the type and shape";
    case FindingKind::shape_mismatch:
      return "give the tensors one shape on every rank; rankwise.all_gather_ragged keeps each "
             "tensor's own, and with rankwise.broadcast, receivers pass None and learn it";
    case FindingKind::root_mismatch:
      return "every rank must pass the same src or dst, which is a global rank even with group=";
    case FindingKind::reduce_op_mismatch:
      return "pass the same op= on every rank; if these are different calls, make them in one "
             "order";
    case FindingKind::group_mismatch:
      return "every rank must call dist.new_group for every group, with the same ranks and in the "
             "same order, even for a group that it is not in";
    case FindingKind::device_mismatch:
      return "put every tensor on this rank's own GPU: call torch.cuda.set_device(local_rank) "
             "first, and pass device= to factories and map_location= to torch.load";
    case FindingKind::unmatched_p2p:
      return "pair every dist.send or isend with one dist.recv or irecv that names the sender";
    case FindingKind::never_waited:
      return "keep the handle that async_op=True, isend or irecv returns, and call its wait() "
             "before dist.destroy_process_group()";
    case FindingKind::uninitialized_data:
      return "write every element before the call; torch.zeros does, and torch.empty does not";
    case FindingKind::read_before_wait:
      return "call wait() on the operation's handle before using its output";
    case FindingKind::write_in_flight:
      return "call wait() on the operation's handle before changing its tensors, or pass a clone()";
    case FindingKind::overlapping_buffers:
      return "give each output memory of its own, as torch.empty_like does; a second name, a view "
             "or [tensor] * n shares it";
    case FindingKind::rank_failed:
    case FindingKind::label_mismatch:
    case FindingKind::invalid_argument:
    case FindingKind::nondeterminism:
      break;
  }
  return nullptr;
}

}  // namespace

void use_python_help(Finding& finding) {
  // Python opens the job in init_process_group, and each communicator in its first call.
  for (Finding::Call& call : finding.calls) {
    if (call.op == "open") call.op = call.detail.empty() ? "init_process_group" : "uses";
  }
  const char* help = python_help_for(finding.kind);
  if (help != nullptr && finding.help == make_finding(finding.kind, {}, {}).help) {
    finding.help = help;
  }
}

}  // namespace rw::sim
