#!/usr/bin/env bash
# Measures the simulator and the core's dispatch. `./dev bench` builds what it needs and runs it.
# A run that fails or computes a wrong sum ends it; a missed target is only marked.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

bin=$(cd -- "${1:?usage: simulator.sh BUILD_FOLDER}/bin" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
cd -- "$scratch"

readonly repeats=5 ranks=64 many_ranks=4096 most_ranks=16384
readonly smpi_steps=1000 fiber_steps=20000 # each takes seconds at most

# The fastest that we found. With them SMPI, like the fiber host, models neither links nor
# computation. Of its all_reduce algorithms, the trees send the fewest messages.
readonly smpi_fastest=(
  -no-privatize --cfg=smpi/simulate-computation:no --cfg=network/model:Constant
  --cfg=smpi/allreduce:smp_binomial
)

# ---- Running ----

platform() {
  printf '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
  printf '<platform version="4.1">\n%s\n</platform>\n' "$1"
}

prepare_smpi() {
  local last=$((ranks - 1))
  seq -f 'host%g' 0 $last >hosts
  platform "<cluster id='cluster' prefix='host' suffix='' radical='0-$last' speed='1Gf'
    bw='10GBps' lat='1us'/>" >cluster.xml
  platform "<zone id='zone' routing='None'>
    $(seq -f "<host id='host%g' speed='1Gf'/>" 0 $last)</zone>" >no-links.xml
  cp -- "$bin/benchmarks/smpi_all_reduce" . # smpirun splits a path at its spaces
}

# smpi PLATFORM [OPTION...]
smpi() {
  smpirun -np $ranks -hostfile hosts -platform "$@" --log=root.thres:warning \
    ./smpi_all_reduce $smpi_steps
}

fibers() { "$bin/benchmarks/fiber_all_reduce" "$@"; }

# crowd [deadlock]: its report is shown only if it is wrong.
crowd() { "$bin/benchmarks/many_ranks" $most_ranks "$@" 2>output || { cat output >&2 && return 1; }; }

diagnose() {
  local status=0 start=$EPOCHREALTIME
  "$bin/rankwise" sim -n 4 "$bin/examples/$1" --bug >output 2>&1 || status=$?
  echo "seconds $(calculate "$EPOCHREALTIME - $start")"
  ((status == 1)) && return
  cat output >&2
  echo "rankwise sim exited with $status on $1 --bug, and should have found the bug (1)" >&2
  return 1
}

# record SERIES COMMAND...: keeps the "NAME VALUE" lines that the command prints.
record() { "${@:2}" >>"$1.series"; }

# ---- Reporting ----

calculate() { awk "BEGIN { printf \"%.6f\", ($1) }"; }

# median SERIES NAME
median() {
  awk -v name="$2" '$1 == name { print $2 }' "$1.series" | sort -g |
    awk -v count=$repeats '{ v[NR] = $1 } END { if (NR != count) exit 1; print v[(NR + 1) / 2] }'
}

# row LABEL VALUE DECIMALS UNIT [TARGET], where a target is such as ">= 50".
row() {
  printf '  %-46s %12.*f' "$1" "$3" "$(calculate "$2")"
  if (($# < 5)); then
    printf ' %s\n' "$4"
  else
    printf ' %-3s target %-8s %s\n' "$4" "$5" \
      "$(awk "BEGIN { print ((($2) $5) ? \"met\" : \"MISSED\") }")"
  fi
}

report() {
  local rate=rank_operations_per_second ours many plain tuned short long bug
  ours=$(median fibers $rate) many=$(median many $rate)
  plain=$(median smpi $rate) tuned=$(median smpi_fastest $rate)
  short=$(median fibers peak_kib) long=$(median long peak_kib)

  echo "Medians of $repeats, on $(nproc) cores of $(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)"
  printf '\nRank-operations a second: a checked all_reduce of 256 floats on %s ranks\n' $ranks
  row "fiber host" "$ours" 0 "/s"
  row "SMPI, default settings, on a modelled cluster" "$plain" 0 "/s"
  row "SMPI, fastest settings" "$tuned" 0 "/s"
  row "fiber host against SMPI's defaults" "$ours / $plain" 1 x ">= 50"
  row "fiber host against SMPI's fastest" "$ours / $tuned" 1 x
  printf '\nCost of a rank-operation on the fiber host\n'
  row "$ranks ranks" "1e9 / $ours" 0 ns
  row "$many_ranks ranks" "1e9 / $many" 0 ns
  row "ratio" "$ours / $many" 2 x "<= 3"
  printf '\nPeak memory of the fiber host on %s ranks\n' $ranks
  row "$fiber_steps steps" "$short" 0 KiB
  row "$((10 * fiber_steps)) steps" "$long" 0 KiB
  row "ratio" "$long / $short" 2 x "<= 1.05" # equal runs differ by a few pages
  printf '\nSchedules a second of a test with 4 ranks and 20 operations a rank\n'
  row "one thread" "$(median search schedules_per_processor_second)" 0 "/s" ">= 10000"
  row "a thread a core, against one" \
    "$(median parallel_search schedules_per_second) / $(median search schedules_per_second)" 2 x
  printf '\n%s fibers, from start to report\n' $most_ranks
  row "10 all_reduces" "$(median crowd seconds)" 2 s "<= 5"
  row "and then a deadlock of all" "$(median crowd_stuck seconds)" 2 s "<= 5"
  row "peak memory with the deadlock" "$(median crowd_stuck peak_kib) / 1024" 0 MiB "<= 2048"
  row "lines of its report" "$(median crowd_stuck report_lines)" 0 "" "<= 24"
  printf '\nWall time of rankwise sim -n 4 EXAMPLE --bug\n'
  for bug in "${bugs[@]}"; do row "$bug" "$(median "$bug" seconds)" 3 s "< 1"; done
  printf '\nAn all_reduce and its wait on a plugin that does nothing\n'
  row "direct plugin, C API" "$(median dispatch direct_c_ns)" 1 ns "<= 50"
  row "direct plugin, C++ API" "$(median dispatch direct_cpp_ns)" 1 ns "<= 50"
  row "plugin whose calls the core orders, C API" "$(median dispatch ordered_c_ns)" 1 ns "<= 50"
  printf '\n%s; its fastest settings are:\n' "$(smpirun -version)"
  printf '  %s\n' "${smpi_fastest[@]}"
}

bugs=(global_loss ragged_gather broadcast_into_empty uninitialized_accumulator send_ring)
prepare_smpi
# The series take turns, so that a change in the machine's load falls on all of them.
for ((round = 1; round <= repeats; ++round)); do
  echo "round $round of $repeats" >&2
  record fibers fibers $ranks $fiber_steps
  record smpi smpi cluster.xml
  record smpi_fastest smpi no-links.xml "${smpi_fastest[@]}"
  record many fibers $many_ranks $((fiber_steps * ranks / many_ranks))
  record long fibers $ranks $((10 * fiber_steps))
  record search "$bin/benchmarks/search_rate" 20000 1
  record parallel_search "$bin/benchmarks/search_rate" 20000 0
  record crowd crowd
  record crowd_stuck crowd deadlock
  record dispatch "$bin/benchmarks/dispatch_cost"
  for bug in "${bugs[@]}"; do record "$bug" diagnose "$bug"; done
done
report
