#!/usr/bin/env bash
# Runs the NCCL plugin's tests, the conformance suite and the benchmark on this machine's GPUs.
# Ranks share a GPU where there are too few. Skips, with the reason, where there is none.
#
#     tests/nccl/on_gpu.sh BUILD_FOLDER [tests] [conform] [bench]
set -uo pipefail
build=${1:?usage: on_gpu.sh BUILD_FOLDER [tests] [conform] [bench]}
shift
rankwise=$build/bin/rankwise

skip() {
  echo "skipped: $*"
  exit 0
}

[[ -x $rankwise ]] || {
  echo "on_gpu.sh: $rankwise is missing; run ./dev build" >&2
  exit 2
}
[[ -f $build/lib/rankwise/librankwise-nccl.so ]] ||
  skip "the nccl plugin was not built, as the CUDA Toolkit or NCCL is not installed"
gpus=$("$build/bin/tests/count_gpus") || skip "$gpus"

failed=()

# with_ranks N COMMAND...
with_ranks() {
  local share=$(($1 > gpus))
  shift
  printf '\n$ RANKWISE_NCCL_SHARE_GPU=%s %s\n' "$share" "$*"
  RANKWISE_NCCL_SHARE_GPU=$share "$@" || failed+=("$*")
}

run_tests() { with_ranks 1 env TEST_GPUS="$gpus" "$build/bin/tests/nccl_test"; }

run_conform() {
  for ranks in 1 2 3 5; do with_ranks $ranks "$rankwise" conform nccl -n $ranks; done
}

run_bench() {
  for ranks in 1 $((gpus > 2 ? gpus : 2)); do
    for blocking in 0 1; do
      with_ranks "$ranks" env NCCL_COMM_BLOCKING=$blocking \
        "$rankwise" run -n "$ranks" --backend nccl "$build/bin/benchmarks/beside_nccl"
    done
  done
}

(($# > 0)) || set -- tests conform bench
for part in "$@"; do
  case $part in
    tests | conform | bench) "run_$part" ;;
    *) failed+=("there is no part '$part'; choose from tests, conform and bench") ;;
  esac
done
((${#failed[@]} == 0)) || printf '\nFAILED: %s\n' "${failed[@]}"
((${#failed[@]} == 0))
