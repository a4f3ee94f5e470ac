"""rondo cp, typed by a user who is not root, on hosts with no addresses and real sshd."""
import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Callable, Iterator

import runs
from lab import require_root
from launch import Run, make_lab, true_limit, type_in
from runs import BUILD, MIB
from ssh_lab import HOME, USER_ID, SshLab

RING, MBIT = "ring:4", 1000
FILES, FILE_BYTES = 100_000, 10_738  # which make 1 GiB
FRESH = [(RING, 100, 256, "disk", 1), ("torus:3x3", 25, 192, "disk", 1),
         (RING, MBIT, 1024, "disk", 1), (RING, MBIT, 1024, "tmpfs", 5)]


def seen_by(lab: SshLab, host: int, name: str) -> Path:
    """In that host's home, and through its mounts."""
    return Path(f"/proc/{lab.servers[host].pid}/root{HOME}") / name


def mount_data(lab: SshLab, storage: str) -> None:
    """Gives each host its own file system at ~/data: a tmpfs, or an ext4 in a file. Removing
    many small files from this machine's disk would take longer than copying them."""
    for host in range(lab.hosts):
        image, folder = lab.folder / f"disk{host}", HOME / "data"
        mount = (f"mount -t tmpfs memory {folder}" if storage == "tmpfs" else
                 f"truncate -s 8G {image}; mkfs.ext4 -q {image}; "
                 f"mount -o loop,noinit_itable {image} {folder}")
        subprocess.run(lab.inside(host, ["sh", "-ec", f"mkdir {folder}; {mount}; "
                                         f"chown {USER_ID} {folder}"]), check=True)


def write_large(path: Path, mib: int) -> None:
    with open(path, "wb") as file:
        for _ in range(mib):
            file.write(random.randbytes(MIB))


def write_small(folder: Path) -> None:
    for number in range(FILES):
        path = folder / f"{number // 1000}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(random.randbytes(FILE_BYTES))


def read_all(folder: Path) -> None:
    """So that each tool finds the source in the page cache."""
    for path in folder.rglob("*.jpg"):
        path.read_bytes()


def add_file(lab: SshLab, path: Path) -> None:
    path.write_text("new")
    lab.give(path)


def overwrite(path: Path) -> None:
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(random.randbytes(8))


def check_copies(lab: SshLab, name: str) -> None:
    for host in range(1, lab.hosts):
        subprocess.run(["diff", "-rq", seen_by(lab, 0, name), seen_by(lab, host, name)], check=True)


def copy(lab: SshLab, name: str) -> Run:
    os.sync()  # or the source would be written out during the copy, to the disk that all share
    return type_in(lab, ["rondo", "cp", "-n", lab.hosts, "--json", name, name])


@contextmanager
def backed_memory(lab: SshLab, mib: int) -> Iterator[None]:
    """A virtual machine may hand free memory back to its host, and then takes several times as long
    to fill it as a real one would. So this frees pages just as fast as the copies need them."""
    size, is_over = (lab.hosts - 1) * mib * MIB, threading.Event()
    homes = [seen_by(lab, host, "data") for host in range(1, lab.hosts)]

    def release(fd: int) -> None:
        while not is_over.wait(0.02):
            used = sum(shutil.disk_usage(home).used for home in homes)
            os.ftruncate(fd, min(os.fstat(fd).st_size, max(0, size - used)))

    with open(os.memfd_create("reserve"), "wb") as reserve, ThreadPoolExecutor() as pool:
        for _ in range(size // MIB + 256):
            reserve.write(bytes(MIB))
        pool.submit(release, reserve.fileno())
        try:
            yield
        finally:
            is_over.set()


def fresh_row(lab: SshLab, mib: int, storage: str, repeats: int) -> list[str]:
    if storage == "tmpfs":
        mount_data(lab, storage)
    seen_by(lab, 0, "data").mkdir(exist_ok=True)
    write_large(seen_by(lab, 0, "data/model"), mib)
    lab.give(seen_by(lab, 0, "data"))
    done = []
    for _ in range(repeats):
        for host in range(1, lab.hosts):
            seen_by(lab, host, "data/model").unlink(missing_ok=True)
        with backed_memory(lab, mib) if storage == "tmpfs" else nullcontext():
            done.append(copy(lab, "data/model"))
    check_copies(lab, "data")
    limit = true_limit(lab, "broadcast", mib * MIB)
    seconds = statistics.median(json.loads(run.output)["time_s"] for run in done)
    whole = statistics.median(run.seconds for run in done)
    return [f"{limit:.2f}", f"{seconds:.2f}", f"{limit / seconds:.0%}", f"{whole:.2f}",
            f"{limit / whole:.0%}"]


def fresh(build: Path) -> None:
    rows = [["Network", "Mbit/s", "MiB", "On", "Limit", "Copy", "Of limit", "Whole command",
             "Of limit"]]
    for network, mbit, mib, storage, repeats in FRESH:
        with make_lab(build, network, mbit) as lab:
            rows.append([network, str(mbit), str(mib), storage,
                         *fresh_row(lab, mib, storage, repeats)])
    runs.print_table("Seconds for a first copy of one file", rows)


def figures(run: Run) -> list[str]:
    return [f"{run.seconds:.2f}", f"{run.cable_bytes / MIB:.2f}"]


def again(build: Path) -> None:
    rows = [["Change", "Seconds", "MiB on the cables"]]
    with make_lab(build, RING, MBIT) as lab:
        folder = lab.home(0) / "model"
        folder.mkdir()
        write_large(folder / "weights", 1024)
        (folder / "config").write_text("{}")
        lab.give(folder)
        copy(lab, "model")
        changes: dict[str, Callable[[], object]] = {
            "None": lambda: None,
            "A new small file": lambda: add_file(lab, folder / "notes"),
            "An edited small file": lambda: (folder / "config").write_text("[]"),
            "8 bytes in a file of 1 GiB": lambda: overwrite(folder / "weights"),
            "The same once more": lambda: overwrite(folder / "weights")}
        for name, change in changes.items():
            change()
            rows.append([name, *figures(copy(lab, "model"))])
        check_copies(lab, "model")
    runs.print_table(f"A folder of 1 GiB, copied again on {RING} at {MBIT} Mbit/s", rows)


def name_hosts_for_ssh(lab: SshLab) -> None:
    """Each is "hN", by the fewest cables, and with the cipher that costs the processors least."""
    lines, reached = ["Ciphers aes128-gcm@openssh.com"], [0]
    for near in reached:
        for cable, end in lab.plugs(near):
            far = lab.cables[cable].ends[1 - end]
            if far not in reached:
                reached.append(far)
                address = lab.link_local(far)[lab.port[cable, 1 - end]]
                lines += [f"Host h{far}", f"HostName {address}%%{lab.port[cable, end]}",
                          *([f"ProxyCommand ssh -W '[%h]:22' h{near}"] if near else [])]
    with open(lab.home(0) / ".ssh/config", "a") as config:
        config.write("\n".join([*lines, ""]))


def rsync(lab: SshLab) -> Run:
    """To all the hosts at once. It flushes nothing to the disks."""
    os.sync()
    return type_in(lab, ["sh", "-c", f"seq {lab.hosts - 1} | xargs -P 0 -I @ "
                         "rsync -a --whole-file --inplace data/set/ h@:data/by-rsync/"])


def small(build: Path) -> None:
    rows = [["Copy", "rondo, s", "MiB on the cables", "rsync, s", "MiB on the cables"]]
    with make_lab(build, RING, MBIT) as lab:
        name_hosts_for_ssh(lab)
        mount_data(lab, "ext4")
        folder = seen_by(lab, 0, "data/set")
        write_small(folder)
        lab.give(folder)
        tools: list[Callable[[], Run]] = [lambda: copy(lab, "data/set"), lambda: rsync(lab)]
        cases: list[tuple[str, int, Callable[[], object]]] = [
            ("First", 1, lambda: read_all(folder)), ("Again, unchanged", 3, lambda: None),
            ("Again, one file edited", 3, lambda: overwrite(folder / "0/0.jpg"))]
        for name, repeats, prepare in cases:
            rows.append([name])
            for tool in tools:
                done = []
                for _ in range(repeats):
                    prepare()
                    done.append(tool())
                rows[-1] += figures(sorted(done, key=lambda run: run.seconds)[repeats // 2])
        copy(lab, "data/set")
        check_copies(lab, "data/set/0")
    runs.print_table(f"{FILES:,} files of 1 GiB in all, on {RING} at {MBIT} Mbit/s", rows)


PARTS = {"fresh": fresh, "again": again, "small": small}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    require_root()
    for part in options.parts:
        PARTS[part](options.build.resolve())


if __name__ == "__main__":
    main()
