"""A real kernel of this test's own, from tests/minivm, for NFS and cgroups."""

import textwrap

import pytest

from .programs import PACKRUN, ROOT, require
from .study import Study

# Emulated machines that start together share the cores, and each then takes five times as long as alone.
LIMIT = 900
VM_TIMEOUT = pytest.mark.timeout(LIMIT + 10)

# For the scripts. Each host has its own name, processes, boot id and NFS client, and the study at /study.
HOSTS = """
    host_up() {
        nfs-mount "/mnt/$1" "$2"
        cat /proc/sys/kernel/random/uuid > "/run/boot.$1"
    }
    on() {
        HOST=$1 unshare --uts --pid --mount --fork --kill-child --mount-proc bash -c '
            hostname $HOST; mount --bind /run/boot.$HOST /proc/sys/kernel/random/boot_id
            mount --bind /mnt/$HOST /study; cd /study; "$@"; exit' - "${@:2}"
    }
"""


# Small inodes have no room for fractions. So two changes often leave a folder with one time, as they do now
# and then on any server.
WHOLE_SECONDS = """
    truncate -s 64M /scratch/image; mkfs.ext4 -q -I 128 /scratch/image 2> /dev/null
    modprobe loop; mkdir /scratch/export; mount -o loop /scratch/image /scratch/export
"""


def run_in_vm(study: Study,
              script: str,
              nfs: str | None = None,
              cgroup_v1: bool = False,
              whole_seconds: bool = False,
              in_turn: bool = True) -> str:
    """Runs a bash script with `set -e`, and returns its output. It starts in the study's folder, $HERE.

    With `nfs`, which gives mount options, that folder is copied to an export, which hosts a and b mount.
    CPUs that run `in_turn` are quicker on a busy machine, but not for a test in which the guard must keep up:
    a thread is charged for the other CPU's turn, so the guard finds its looks costly and makes fewer.
    """
    require("qemu-system-x86_64", "the packages qemu-system-x86, cpio, kmod and e2fsprogs")
    # Shared folders are slow, so the program is copied in.
    start = f"export HERE=$PWD PATH=/scratch:$PATH; cp {PACKRUN} /scratch\n"
    start += "".join(helpers.read_text() for helpers in sorted((ROOT / "tests" / "kernel").glob("*.sh")))
    if nfs:
        start += (f"{HOSTS}{WHOLE_SECONDS * whole_seconds}\nnfs-up; cp -r . /scratch/export; mkdir /study\n"
                  f"host_up a {nfs}; host_up b {nfs}\n")
    path = study.write("guest.sh", start + textwrap.dedent(script))
    flags = ["-t"] * in_turn + ["-1"] * cgroup_v1
    command = [ROOT / "tests" / "minivm", *flags, "-m", 1024, "-s", PACKRUN.parent]
    return study.spawn(*command, "bash", "-e", path).wait(timeout=LIMIT).stdout
