# shellcheck shell=bash
# For scripts inside `minivm -1`: a real Slurm of one node, which confines each job's memory with a cgroup.

slurm_up() {
    local folder=/scratch/slurm
    mkdir -p "$folder"/{state,spool}
    (umask 077 && head -c 128 /dev/urandom >"$folder/key")
    printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainRAMSpace=yes ConstrainSwapSpace=yes >"$folder/cgroup.conf"
    cat >"$folder/slurm.conf" <<CONF
ClusterName=vm
SlurmctldHost=vm(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldLogFile=$folder/log
SlurmdLogFile=$folder/log
MailProg=/bin/true
MessageTimeout=60
SlurmdParameters=config_overrides
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=vm NodeAddr=127.0.0.1 CPUs=4 RealMemory=900
PartitionName=main Nodes=ALL Default=YES
CONF
    export SLURM_CONF=$folder/slurm.conf
    # Slurm resolves addresses only on a host that has one besides the loopback's own.
    ip address add 10.77.0.1/32 dev lo
    munged --force --key-file="$folder/key" --socket="$folder/munge" --log-file="$folder/munge.log" \
        --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed"
    slurmctld &>/dev/null && slurmd &>/dev/null
    until [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; do sleep 0.5; done
}
