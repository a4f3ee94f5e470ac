"""What `rondo setup` refuses before it looks at any machine. tests/setup has the rest."""
import unittest

from support import Case


class Options(Case):
    def test_bad_options_are_named(self):
        for words, cause in (
                ("", "with -n"), ("-n 1", "-n"), ("-n 257", "256"),
                ("-n 4 --apply --undo", "--undo takes everything back"),
                ("-n 4 --mtu 576", "--mtu"), ("-n 4 --timeout 1s", "--timeout"),
                ("-n 4 --subnet 10.1.0.0", "is written as"),
                ("-n 4 --subnet 10.1.0.0/", "is written as"),
                ("-n 4 --subnet 10.0.0.0/7", "prefix"), ("-n 4 --subnet 10.1.0.0/30", "no room"),
                ("-n 4 --subnet 127.1.0.0/24", "no machine can have"),
                ("-n 4 --subnet 224.1.0.0/24", "no machine can have"),
                ("-n 4 --hosts a;b", "not a valid host name")):
            with self.subTest(words):
                self.assertRefused(["setup", *words.split()], cause)


if __name__ == "__main__":
    unittest.main()
