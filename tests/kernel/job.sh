# shellcheck shell=bash
# For scripts inside minivm: a job as Slurm makes it, with a cgroup limit, for an ordinary user.

# new_job MIB: makes the cgroup $job.
new_job() {
    job_memory=$1
    if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
        job=$(mktemp -d /sys/fs/cgroup/job.XXXX) events=$job/memory.events
        echo +memory >"$job/cgroup.subtree_control" && echo "$1M" >"$job/memory.max"
    else
        job=$(mktemp -d /sys/fs/cgroup/memory/job.XXXX) events=$job/task/memory.oom_control
        echo "$1M" >"$job/memory.limit_in_bytes"
    fi
    mkdir "$job/task" && chmod 755 "$job"
    mkdir -p /scratch/no-slurm && ln -sf /bin/false /scratch/no-slurm/scontrol
}

# in_job COMMAND...: replaces the shell that calls it, so call it in a subshell or in the background.
in_job() {
    echo "$BASHPID" >"$job/task/cgroup.procs"
    exec setpriv --reuid 65534 --regid 65534 --clear-groups env PATH="/scratch/no-slurm:$PATH" SLURM_JOB_ID=1 \
        SLURM_JOB_NODELIST=vm SLURM_JOB_CPUS_PER_NODE=4 SLURM_MEM_PER_NODE="$job_memory" "$@"
}

oom_kills() { sed -n 's/^oom_kill //p' "$events"; }

# await COMMAND...
await() { until "$@"; do sleep 0.2; done; }

# enter FOLDER: works in a copy of a shared folder, on the guest's own disk.
enter() {
    local copy
    copy=$(mktemp -d /scratch/study.XXXX)
    cp -r "$1/." "$copy" && chown -R 65534:65534 "$copy" && cd "$copy" || return
}
