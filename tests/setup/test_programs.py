"""The real Ray and vLLM run over the cables after `rondo setup`, as docs/guides/ray.md says.

The machines have a LAN with the default route, which both programs would take by themselves. It
leads nowhere. This Python must have the packages of requirements.txt, and rondo.
"""
import re
import sys
import unittest
from pathlib import Path

from machines import RING, ROUTER, SOURCE, Kind, MachinesCase

sys.path.append(str(SOURCE / "tests/system"))
import manual  # noqa: E402

WORKER = Path(__file__).resolve().parent / "programs/vllm_allreduce.py"
TENSOR_BYTES = 16 << 20

SETTINGS = {"RAY_USAGE_STATS_ENABLED": 0, "VLLM_NO_USAGE_STATS": 1, "VLLM_TARGET_DEVICE": "cpu",
            # The machines share one machine's cores and memory.
            "OMP_NUM_THREADS": 1, "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": 100 << 20,
            "RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT": 300,
            "RAY_gcs_rpc_server_reconnect_timeout_s": 20}  # for which the nodes outlive the head

# Looking for machines takes pings and discovery's datagrams on every port. This counts the rest.
# Even with its reports off, Ray asks which cloud it is in; that does not leave the machine.
COUNT_LAN = """nft -f - <<END
table inet test {
  chain sent {
    type filter hook postrouting priority 0
    ip daddr 169.254.169.254 drop
    udp dport 24600 accept
    meta l4proto { ipv6-icmp, igmp } accept
    oifname lan0 counter
  }
}
END"""


def files(lab, host):
    return {"etc/environment": "".join(f"{name}={value}\n" for name, value in SETTINGS.items()),
            "home/user/hosts.py": manual.programs("docs/guides/ray.md", "python")[0]}


class Programs(MachinesCase):
    def shell(self, command):
        """What it prints, with the guide's names for the machines."""
        done = self.type_in("sh", "-c", f"exec 2>&1; {command}".replace("node0", self.names[0]),
                            timeout=900, PATH=f"{sys.prefix}/bin:/usr/bin", **SETTINGS)
        return re.sub("|".join(self.names), lambda name: f"node{self.names.index(name[0])}",
                      done.stdout)

    def sent(self):
        """The bytes that all have sent on the LAN, on it but for the search, and on the cables."""
        def counted(host):
            table = self.lab.root(host, "nft list table inet test")
            return int(re.search(r"bytes (\d+)", table)[1])

        def on(host, port):
            return int(self.lab.root(host, f"cat /sys/class/net/{port}/statistics/tx_bytes"))
        return (sum(on(host, "lan0") for host in self.hosts), sum(map(counted, self.hosts)),
                sum(on(host, port) for host in self.hosts for port in self.lab.cabled_ports(host)))

    def assertSums(self, command, *sizes):
        """In worlds of those sizes: the right sums, by rondo, and on the cables alone."""
        before = self.sent()
        output = self.shell(command)
        lan, lan_data, cables = (now - then for now, then in zip(self.sent(), before))
        for size in sizes:
            sums = re.findall(rf"(node\d) has \[{size * (size + 1) / 2}\] and heard from (node\d)",
                              output)
            self.assertEqual([len(set(names)) for names in zip(*sums)], [size, 1], output)
        reports = re.findall(r"allreduce in groups +\d+ +([\d.]+) MiB", output)
        self.assertEqual([round(float(size)) << 20 for size in reports],
                         [TENSOR_BYTES] * len(sizes), output)
        self.assertNotIn("bypass", output)
        self.assertGreater(cables, sum(2 * (size - 1) * TENSOR_BYTES for size in sizes))
        print(f"bytes on the LAN: {lan}, data there: {lan_data}, on the cables: {cables}")
        self.assertEqual(lan_data, 0)
        self.assertLess(lan, TENSOR_BYTES / 16)

    def test_the_guide_and_vllm(self):
        self.build(RING, [Kind()] * 4, files=files)
        for host in self.hosts:
            self.lab.root(host, COUNT_LAN)
        for step in manual.steps("ray")["ray"]:
            output = self.shell(step.command)
            self.assertEqual(step.missing_from(output), [], output)
        tasks = dict(re.findall(r"a task ran on (\S+) at (\S+)", output))
        self.assertEqual(tasks, {
            f"node{host}": self.lab.root(0, f"getent hosts {name}.rondo").split()[0]
            for host, name in enumerate(self.names)})

        before = self.sent()[1]
        self.shell(f"ping -c 1 {ROUTER}")
        self.assertGreater(self.sent()[1], before)
        with self.subTest("as launched ranks"):
            self.assertSums(f"rondo launch -n 4 --stats -- python {WORKER}", 4)
        with self.subTest("in Ray's actors"):
            # Against the order of the launch; and then two machines with no cable between them.
            worlds = [",".join(tasks[f"node{host}"] for host in hosts)
                      for hosts in ((3, 1, 0, 2), (0, 2))]
            on_ray = step.command.replace("hosts.py", f"{WORKER} {' '.join(worlds)}")
            self.assertSums(on_ray.replace("--no-label", "--stats -x RAY_DEDUP_LOGS=0"), 4, 2)


if __name__ == "__main__":
    unittest.main()
