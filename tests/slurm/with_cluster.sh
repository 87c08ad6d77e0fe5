#!/bin/sh
# Runs a command beside a one-node Slurm cluster. It needs root, and Debian's slurm-wlm, munge and iproute2.
# The cluster has a network of its own that holds only loopback, and every daemon ends with the command.
set -eu
PATH=$PATH:/usr/sbin:/sbin

if [ "$$" != 1 ]; then
    for program in munged slurmctld slurmd sbatch ip unshare; do
        command -v "$program" >/dev/null ||
            { echo "$program is missing: apt-get install slurm-wlm munge iproute2" >&2; exit 2; }
    done
    [ "$(id -u)" = 0 ] || { echo "slurmd has to run as root." >&2; exit 2; }
    CLUSTER=$(mktemp -d)
    export CLUSTER
    trap 'rm -rf "$CLUSTER"' EXIT
    trap 'exit 130' INT TERM
    unshare --net --pid --fork --kill-child --mount-proc "$0" "$@"
    exit
fi

ip link set lo up
# The resolver takes a machine with no address but 127.0.0.1 to have no IPv4 at all.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF="$CLUSTER/slurm.conf"
node=$(hostname -s)
chmod 755 "$CLUSTER"
mkdir "$CLUSTER/state" "$CLUSTER/spool"
cat >"$SLURM_CONF" <<CONF
ClusterName=glowcfg
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$CLUSTER/munge.socket
StateSaveLocation=$CLUSTER/state
SlurmdSpoolDir=$CLUSTER/spool
SlurmctldPidFile=$CLUSTER/slurmctld.pid
SlurmdPidFile=$CLUSTER/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES
CONF

mungekey --keyfile="$CLUSTER/munge.key"
munged --socket="$CLUSTER/munge.socket" --key-file="$CLUSTER/munge.key" --pid-file="$CLUSTER/munged.pid" \
    --seed-file="$CLUSTER/munged.seed" --log-file="$CLUSTER/munged.log"
slurmctld -D >"$CLUSTER/slurmctld.log" 2>&1 &
slurmd -D >"$CLUSTER/slurmd.log" 2>&1 &

deadline=$(($(date +%s) + 60))
until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
    if [ "$(date +%s)" -gt "$deadline" ]; then
        echo "Slurm did not start." >&2
        tail -n 20 "$CLUSTER"/*.log >&2
        exit 1
    fi
    sleep 0.5
done
"$@"
