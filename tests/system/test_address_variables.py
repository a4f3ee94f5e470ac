"""rondo launch leads Gloo, NCCL and vLLM to the machines' addresses, unless the user has chosen."""
import unittest

from remote import LINE, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401

NAMES = ["GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "VLLM_HOST_IP",
         "MASTER_ADDR"]
ADDRESSES = ["10.77.0.3", "10.77.0.1", "10.77.0.2"]


class AddressVariables(RemoteCase):
    def setUp(self):
        self.build(LINE, lan=False)
        for host, address in enumerate(ADDRESSES):
            self.lab.ip(host, "link", "add", "rondo0", "up", "type", "bridge")
            self.lab.ip(host, "addr", "add", f"{address}/24", "dev", "rondo0")
            port = self.lab.port[self.lab.plugs(host)[0]]
            for other in set(ADDRESSES) - {address}:
                self.lab.ip(host, "route", "add", other, "dev", port)

    def launch(self, *options, **settings):
        """Each variable's values by rank, where "-" is none; and what the launcher said."""
        script = "echo " + " ".join(f'"<${{{name}--}}>"' for name in NAMES)
        done = self.rondo("launch", *self.file, *options, "sh", "-c", script, **settings)
        lines = by_label(done.stdout)
        rows = [[word[1:-1] for word in lines[str(rank)][0].split()] for rank in range(3)]
        return dict(zip(NAMES, map(list, zip(*rows)))), done.stderr

    def expected(self, **others):
        return {**{name: ["rondo0"] * 3 for name in NAMES}, "VLLM_HOST_IP": ADDRESSES,
                "MASTER_ADDR": ADDRESSES[:1] * 3, **others}

    def assertNoneIsSet(self, notice):
        values, said = self.launch()
        self.assertEqual(values, {**{name: ["-"] * 3 for name in NAMES},
                                  "MASTER_ADDR": self.names[:1] * 3})
        self.assertRegex(said, notice)

    def test_each_rank_gets_its_own_machines_address(self):
        self.assertEqual(self.launch(), (self.expected(), ""))
        lines = by_label(self.rondo("launch", "-n", 6, "--per-host", 2, "sh", "-c",
                                    "echo $(hostname) $VLLM_HOST_IP $MASTER_ADDR").stdout)
        address_of = dict(zip(self.names, ADDRESSES))
        hosts = [lines[str(rank)][0].split()[0] for rank in range(6)]
        self.assertEqual(lines, {str(rank): [f"{host} {address_of[host]} {address_of[hosts[0]]}"]
                                 for rank, host in enumerate(hosts)})

    def test_an_option_sets_it_everywhere(self):
        values, _ = self.launch("-x", "GLOO_SOCKET_IFNAME=eth7", "-x", "VLLM_HOST_IP=", "-x",
                                "MASTER_ADDR=head")
        self.assertEqual(values, self.expected(GLOO_SOCKET_IFNAME=["eth7"] * 3,
                                               VLLM_HOST_IP=[""] * 3, MASTER_ADDR=["head"] * 3))

    def test_a_choice_on_one_machine_stops_ours_on_all(self):
        self.assertEqual(self.launch(VLLM_HOST_IP="192.0.2.1")[0],
                         self.expected(VLLM_HOST_IP=["192.0.2.1", "-", "-"]))
        self.assertEqual(self.launch(TP_SOCKET_IFNAME="eth1")[0],
                         self.expected(TP_SOCKET_IFNAME=["eth1"] * 3))
        keys = self.lab.home(2) / ".ssh/authorized_keys"
        keys.write_text('command="export GLOO_SOCKET_IFNAME=eth7; eval $SSH_ORIGINAL_COMMAND" '
                        + keys.read_text())
        (self.lab.home(1) / ".nccl.conf").write_text("NCCL_DEBUG=INFO\nNCCL_SOCKET_IFNAME=eth7\n")
        self.assertEqual(self.launch()[0], self.expected(GLOO_SOCKET_IFNAME=["-", "-", "eth7"],
                                                         NCCL_SOCKET_IFNAME=["-"] * 3))

    def test_addresses_that_are_of_no_use(self):
        self.lab.ip(2, "route", "del", ADDRESSES[0])
        self.assertNoneIsSet(f"{self.names[2]} has no route to {self.names[0]} at {ADDRESSES[0]}")
        self.lab.ip(2, "addr", "flush", "dev", "rondo0")
        self.assertNoneIsSet("^$")
        self.lab.ip(2, "addr", "add", f"{ADDRESSES[0]}/24", "dev", "rondo0")
        self.assertNoneIsSet(f"both have the address {ADDRESSES[0]}")


if __name__ == "__main__":
    unittest.main()
