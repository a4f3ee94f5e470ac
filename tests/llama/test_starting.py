"""What the client is given, and what is said when llama.cpp's build will not do."""
import shutil
from pathlib import Path

from llamas import (PROGRAMS, STATIC, STOCK, Cluster, Rehearsal, copy_of_ggml, of_another_version,
                    ring, without_hook)
from support import BUILD


class GgmlArguments(Rehearsal):
    def arguments(self, *own, client=STOCK / "rpc-client"):
        """Without the servers' names."""
        words = self.llama("ring:3", client, *own, "arguments").stdout.splitlines()[0].split()
        self.assertEqual((words[0], words[1].count(",")), ("--rpc", 2))
        return " ".join(words[2:-1])

    def test_what_the_split_needs_comes_first(self):
        self.assertEqual(self.arguments(),
                         "--device RPC0,RPC1,RPC2 --split-mode tensor --fit off -t 1")

    def test_the_users_own_options_are_left_alone(self):
        self.assertEqual(self.arguments("-sm", "layer", "--fit", "on"),
                         "--device RPC0,RPC1,RPC2 -t 1 -sm layer --fit on")
        self.assertEqual(self.arguments("-dev", "RPC2,RPC0", "--split-mode", "tensor"),
                         "--fit off -t 1 -dev RPC2,RPC0 --split-mode tensor")

    def test_a_variable_may_name_the_devices(self):
        self.settings["LLAMA_ARG_DEVICE"] = "RPC1,RPC2"
        self.assertEqual(self.arguments(), "--device RPC1,RPC2 --split-mode tensor --fit off -t 1")

    def test_llama_bench_has_a_syntax_of_its_own(self):
        folder = copy_of_ggml(self.folder / "bin")
        client = (folder / "rpc-client").rename(folder / "llama-bench")
        self.assertEqual(self.arguments(client=client),
                         "--device RPC0/RPC1/RPC2 --split-mode tensor -t 1")

    def test_the_client_may_be_in_the_path(self):
        self.llama("ring:2", "rpc-client", "sums", PATH=f"{STOCK}:/usr/bin:/bin")

    def test_rondo_may_be_installed_under_a_space(self):
        prefix = self.folder / "my tools"
        self.call("cmake", "--install", BUILD, "--prefix", prefix)
        self.call(prefix / "bin/rondo", "llama", "-t", "ring:2", "--", STOCK / "rpc-client", "sums")

    def test_closed_streams(self):
        self.call("sh", "-c", '"$0" llama -t ring:2 -- "$1" upload sums <&- 2>&-',
                  BUILD / "bin/rondo", STOCK / "rpc-client")

    def test_a_server_that_was_built_elsewhere_finds_its_libraries(self):
        folder = copy_of_ggml(self.folder / "bin")
        server = folder / "ggml-rpc-server"
        server.write_bytes(server.read_bytes().replace(b"$ORIGIN", b"/absent"))
        self.call(server, "--help", status=127)
        self.llama("ring:2", folder / "rpc-client", "sums")

    def test_bad_commands(self):
        client = STOCK / "rpc-client"
        for words, cause in ((["--", client], "with -n"), (["-n", 17, "--", client], "at most 16"),
                             (["-t", "ring:2", "--", "no-such-program"], "not in PATH"),
                             (["-t", "ring:2", "--", "true"], "no ggml-rpc-server beside"),
                             (["-t", "ring:2", "--cache", "much", "--", client], "--cache takes"),
                             (["-t", "ring:2", "--", client, "--rpc", "a:1"], "leave out --rpc")):
            self.assertIn(cause, self.rondo("llama", *words, status=2).stderr)


class GgmlClient(Cluster):
    def test_its_input_output_and_status_are_its_own(self):
        self.build(ring(2))
        done = self.finish(self.start("upload", "wait", "exit=7"), 7, text="hello\n")
        self.assertEqual(done.stdout, "done: upload\nwaiting\nhello\ndone: wait\n")
        self.assertIn("hello", done.stderr.splitlines())
        self.assertNothingIsLeft()

    def test_its_threads_are_the_servers_too(self):
        self.build(ring(2))
        job = self.start("wait", until="waiting")
        for host in 0, 1:
            words = Path(f"/proc/{self.server(host)}/cmdline").read_text().replace("\0", " ")
            self.assertRegex(words, r" (-t|--threads) 1 ")
        self.finish(job)


class BadBuilds(Cluster):
    def with_other_build(self, make):
        """On the last of three hosts."""
        self.build(ring(3))
        folder = self.lab.folder / "other"
        make(folder)
        self.mount(2, folder, PROGRAMS)

    def assertRefused(self, cause):
        done = self.finish(self.start("sums"), 1)
        self.assertRegex(done.stderr, rf"\b{self.names[2]}\b.*{cause}|{cause}.*\b{self.names[2]}\b")
        self.assertEqual(done.stdout, "")
        self.assertNothingIsLeft()


class GgmlBadBuilds(BadBuilds):
    def test_a_machine_without_a_server(self):
        self.with_other_build(Path.mkdir)
        self.assertRefused("ggml-rpc-server")

    def test_a_machine_with_another_version(self):
        self.with_other_build(of_another_version)
        self.assertRefused("same version")

    def test_a_ggml_without_the_hook_serves_only_for_layers(self):
        self.with_other_build(without_hook)
        self.assertRefused("ggml_backend_comm_init_rank")
        self.finish(self.start("-sm", "layer", "upload", "verify"))


class StaticBuild(BadBuilds):
    def test_it_is_refused(self):
        self.with_other_build(lambda folder: shutil.copytree(STATIC, folder))
        self.assertRefused("static")
