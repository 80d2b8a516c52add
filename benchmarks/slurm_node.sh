#!/usr/bin/env bash
# Run a command beside a real Slurm of one node, which ends with it. Needs root, and Debian's
# slurmctld, slurmd, slurm-client, munge and iproute2.
#
#     benchmarks/slurm_node.sh python benchmarks/slurm_requeue.py
set -euo pipefail

# Its own network, so that nothing can reach it, and its own processes, so that none is left over.
if [ $$ != 1 ]; then
    exec unshare --net --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
host=$(hostname -s)

ip link set lo up
ip link add slurm0 type veth peer name slurm1  # name lookup fails without an IPv4 address
ip address add 192.0.2.1/24 dev slurm0
ip link set slurm0 up

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=one
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
# A requeued job waits until its credential has expired: 120 seconds by default.
AuthInfo=socket=$state/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
KillWait=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(free -m | awk '/Mem:/ {print $2}')
PartitionName=all Nodes=ALL Default=YES State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --force --socket "$state/munge.socket" --key-file "$state/munge.key" \
    --pid-file "$state/munge.pid" --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld
slurmd
timeout 60 sh -c 'until sinfo -h -o %t | grep -qx idle; do sleep 0.5; done' ||
    { tail "$state"/*.log; exit 1; }

"$@"
