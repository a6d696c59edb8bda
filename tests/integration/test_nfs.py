"""Two hosts with caches of their own, on a real kernel's NFS."""

import json
import re

import pytest
from harness import require
from harness.messages import assert_documented
from harness.vm import VM_TIMEOUT, run_in_vm

pytestmark = VM_TIMEOUT

# With this, nothing that a host has cached expires by itself during a test.
VERSIONS = pytest.mark.parametrize("nfs", ["vers=3,actimeo=600", "vers=4.2,actimeo=600"])


@VERSIONS
def test_a_child_sees_all_that_its_parents_wrote_on_another_host(study, nfs):
    for name in ("replaced/f", "tree/deep/f", "unnamed/f", "each/1/f", "each/2/f"):
        study.write(name, "half\n")
    study.write("lists/keep", "")
    study.write("replace.sh", 'for file; do mv "$file" "$file.old"; echo whole > "$file"; done')
    study.write("read.sh", "cat replaced/f replaced/new tree/deep/f")
    study.write("gather.sh", "cat each/[12]/f")
    # Only a has the memory for a writer, and only b, the master's host, the CPUs for a reader.
    study.workflow("""
        [items.i]
        range = "1-2"
        [items.piece]
        after = "write"
        lines = "lists/pieces"
        [steps.look]
        cpus = 2
        run = 'cat replaced/f tree/deep/f unnamed/f each/*/f; ! ls replaced/new lists/pieces'
        [steps.write]
        after = "look"
        memory = "600M"
        run = 'sh replace.sh replaced/f tree/deep/f; echo whole > replaced/new; echo whole > lists/pieces'
        outputs = ["replaced/f", "replaced/new", "tree"]
        [steps.undeclared]
        after = "look"
        memory = "600M"
        run = 'sh replace.sh unnamed/f'
        [steps.each]
        each = "i"
        after = "look"
        memory = "600M"
        run = 'cd each; cd $i; sh ../../replace.sh f'
        outputs = "each/$i/f"
        [steps.read]
        after = ["write", "undeclared"]
        cpus = 2
        run = '{ sh read.sh; cd unnamed; cat f; } > "$HERE/read"'
        [steps.gather]
        after = "each"
        cpus = 2
        run = 'sh gather.sh > "$HERE/gathered"'
        [steps.use]
        each = "piece"
        run = 'echo $piece > "$HERE/piece"'
    """)
    run_in_vm(study, """
        rank='mount --bind /mnt/$0 /study; cd /study; exec packrun run study.toml "$@"'
        PACKRUN_RANKS_AS_NODES=1 mpirun --allow-run-as-root --oversubscribe \\
            --mca pml ob1 --mca btl self,tcp \\
            --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca plm isolated \\
            -n 1 unshare --mount bash -c "$rank" b --node-cpus 2 --node-memory 400M : \\
            -n 1 unshare --mount bash -c "$rank" a --node-cpus 1 --node-memory 800M
    """, nfs)
    assert study.lines("read") + study.lines("gathered") + study.lines("piece") == ["whole"] * 7


@VERSIONS
def test_a_run_joins_at_once_and_both_outlast_the_servers_absence(study, nfs):
    study.workflow("""
        lease = "8s"
        [items.i]
        range = "1-4"
        [steps.work]
        each = "i"
        run = 'echo $i $HOST >> /run/began; flock -s /run/gate true'
    """)
    output = run_in_vm(study, """
        # A join that waited for a cache to expire would take ten minutes.
        exec 9> /run/gate; flock 9; trap 'cat a.log b.log' EXIT
        on a packrun run study.toml --node-cpus 1 2> a.log & a=$!
        until grep -qs a /run/began; do sleep 0.2; done
        on b packrun run study.toml --node-cpus 1 2> b.log & b=$!
        until grep -qs b /run/began; do sleep 0.2; done

        ip link set nfs-a down; ip link set nfs-b down
        until [ "$(ps -C flock -o stat= | grep -c T)" = 2 ]; do sleep 0.5; done
        sleep 10  # With the lease that has passed, more than two.
        ip link set nfs-b up
        until grep -q "answers again" b.log; do sleep 0.5; done
        ip link set nfs-a up
        until grep -qE "answers again|for dead" a.log; do sleep 0.5; done

        flock -u 9; wait $a; wait $b
        cut -d" " -f1 /run/began | sort > ran
    """, nfs)
    assert study.lines("ran") == ["1", "2", "3", "4"], output
    assert "since the file system of /study/study.packrun has stalled" in output
    assert_documented("Stalled file system", output)
    assert "taking over" not in output


@pytest.mark.parametrize("nfs", ["vers=4.2,actimeo=600"])
def test_a_run_takes_requests_and_a_replaced_table_from_another_host_at_once(study, nfs):
    study.write("tables/ids", "first\n")
    study.workflow("""
        [items.i]
        lines = "tables/ids"
        [steps.work]
        each = "i"
        run = 'echo $i >> /run/began; flock -s /run/gate true'
    """)
    output = run_in_vm(study, """
        exec 9> /run/gate; flock 9; trap 'cat a.log' EXIT
        on a packrun run study.toml --node-cpus 2 2> a.log & a=$!
        until on b packrun tasks study.toml | grep -q running; do sleep 0.2; done
        on b sh -c 'printf "first\\nsecond\\n" > tables/new
                    mv tables/ids tables/old; mv tables/new tables/ids'
        on b packrun reload study.toml
        on b packrun skip study.toml work/first
        flock -u 9; wait $a
        cp /run/began ran
        on b packrun tasks study.toml --json > tasks
    """, nfs)
    assert study.lines("ran") == ["first", "second"], output
    assert [row["state"] for row in json.loads((study.folder / "tasks").read_text())] == ["skipped", "done"]


@pytest.mark.parametrize("nfs", ["vers=3,actimeo=600"])
def test_ranks_on_two_hosts_see_each_others_files(study, nfs):
    study.workflow("""
        [steps.wide]
        nodes = 2
        memory = "100M"
        outputs = "out/result"
        run = '''
        ! srun --mpi=none ls work out/result
        mkdir work; cd work; echo 'echo whole > ../out/result' > script
        srun -r1 -n1 sh script
        '''
    """)
    run_in_vm(study, """
        rank='mount --bind /mnt/$0 /study; cd /study; exec packrun run study.toml --node-memory 400M'
        PACKRUN_RANKS_AS_NODES=1 mpirun --allow-run-as-root --oversubscribe \\
            --mca pml ob1 --mca btl self,tcp \\
            --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca plm isolated \\
            -n 1 unshare --mount bash -c "$rank" b : -n 1 unshare --mount bash -c "$rank" a
        cp /scratch/export/out/result "$HERE"
    """, nfs)
    assert study.lines("result") == ["whole"]


@pytest.mark.parametrize("nfs", ["vers=3,actimeo=600"])
def test_a_pool_takes_commands_from_another_host_at_once(study, nfs):
    output = run_in_vm(study, """
        on a packrun pool -- sh -c 'echo $PACKRUN_POOL >/run/pool; until [ -e /run/end ]; do sleep .2; done' &
        until [ -s /run/pool ]; do sleep 0.2; done
        export PACKRUN_POOL=$(< /run/pool); trap 'touch /run/end' EXIT
        # A network namespace keeps the pool's socket from b, as another machine would.
        for i in {1..10}; do on b timeout 120 unshare --net packrun exec hostname; done > seen
        on b timeout 120 unshare --net packrun exec seq 20000 >> seen
        touch /run/end; wait $!
    """, nfs, whole_seconds=True)
    assert study.lines("seen") == ["a"] * 10 + [*map(str, range(1, 20001))], output


@pytest.mark.parametrize("nfs", ["vers=3,actimeo=600"])
def test_a_small_output_is_opened_once_and_a_failed_sync_fails_its_task(study, nfs):
    require("strace")
    # A file of 1M is not read for its fingerprint.
    study.workflow("""
        items.size.list = ["5", "1M"]
        [steps.a]
        each = "size"
        run = 'head -c $size /dev/zero > out/$size'
        outputs = "out/$size"
    """)
    run_in_vm(study, """
        traced() { on a strace -f --seccomp-bpf -qq -P /study/out/5 -P /study/out/1M "$@"; }
        traced -o /run/failing -e trace=fsync -e inject=fsync:error=EDQUOT packrun run study.toml || true
        on a packrun tasks study.toml --json > failed
        traced -o /run/trace -e trace=openat,fsync -y packrun run study.toml
        cp /run/trace trace
    """, nfs)
    tasks = json.loads((study.folder / "failed").read_text())
    assert [task["state"] for task in tasks] == ["failed"] * 2
    assert all(re.search("cannot save its output .*quota", task["reason"]) for task in tasks)
    for name in "5", "1M":
        calls = re.findall(rf"(openat|fsync)\(.*/study/out/{name}(?:>|\", O_RDONLY)",
                           "\n".join(line for line in study.lines("trace") if "O_WRONLY" not in line))
        assert calls == ["openat", "fsync"]
