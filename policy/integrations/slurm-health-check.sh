#!/bin/sh
set -u

case ${1:-} in -h | --help)
  cat <<'END'
Drains this Slurm node while its AMD GPUs are not well.
Usage: mlstack-slurm-health-check [OPTIONS]

Options:
  -h,--help                   Print this help message and exit

Name it as HealthCheckProgram in slurm.conf. It drains the node while
`mlstack health` fails, and undrains it afterwards. A node that anyone else has
drained or marked down is left as it is. With drain_unknown=yes in
/etc/mlstack/slurm.env, it also drains a node whose health cannot be told.
END
  exit
  ;;
esac

# slurmd starts it with almost no environment.
PATH=$(dirname "$0")/../bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
drain_unknown=no
settings=/etc/mlstack/slurm.env
# The file may have come from Windows.
[ ! -r $settings ] || eval "$(tr -d '\r' <$settings | sed '1s/^\xef\xbb\xbf//')"
export PATH

node=${SLURMD_NODENAME:-$(uname -n | cut -d. -f1)}
mark='mlstack: '

verdict=$(timeout 30 mlstack health --brief 2>/dev/null)
case $?:$verdict in
  0:*) wanted=usable ;;
  1:fail:*) wanted=drained ;;
  *)
    case $drain_unknown in [Yy]* | [Tt]* | 1) wanted=drained ;; *) exit 0 ;; esac
    verdict=${verdict:-unknown: mlstack health gave no answer}
    ;;
esac

# Without an answer from the controller, nothing is known about who drained the node.
found=$(sinfo --noheader --all --Node --nodes="$node" --format='%E' | head -n 1)
state=$(scontrol show node "$node" | sed -n 's/^ *State=\([^ ]*\).*/\1/p')
if [ -z "$found" ] || [ -z "$state" ]; then
  echo "mlstack: Slurm does not describe the node $node" >&2
  exit 1
fi

# In Slurm 24.11, a node that was undrained keeps its old reason, unless it is given another.
case $state in *DRAIN* | *DOWN* | *FAIL*) ;; *) found=none ;; esac

case $wanted:$found in
  "drained:$mark$verdict") ;;
  drained:none | "drained:$mark"*)
    exec scontrol update NodeName="$node" State=DRAIN Reason="$mark$verdict"
    ;;
  # RESUME would also bring up a node that has gone down meanwhile.
  "usable:$mark"*) exec scontrol update NodeName="$node" State=UNDRAIN Reason=none ;;
esac
