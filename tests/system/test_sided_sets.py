"""rondo set for bidirectional algorithms, against a plain search of every run."""
import itertools
import re
import unittest

from support import Case

OPPOSITE = {"l": "r", "r": "l"}


def franklin_sends(own, heard):
    """All that a node has sent, as (side, id), once it has heard these (side, id) in order."""
    sent, waiting, is_active = [("l", own), ("r", own)], [], True
    for message in heard:
        waiting.append(message)
        while is_active and len({side for side, _ in waiting}) == 2:
            pair = [next(m for m in waiting if m[0] == side) for side in "lr"]
            for taken in pair:
                waiting.remove(taken)
            rival = max(value for _, value in pair)
            is_active = rival <= own
            sent += [("l", own), ("r", own)] if rival < own else []
        if not is_active:
            sent += [(OPPOSITE[side], value) for side, value in waiting]
            waiting = []
    return sent


def text_of(own, history):
    heard = " ".join(f"{side}:{text}" for side, _, text in history)
    return f"{own}({heard})" if history else str(own)


def link_from(own, history, to):
    """The (id, text) of each message that the node has sent to that side."""
    link = []
    for count in range(len(history) + 1):
        sent = franklin_sends(own, [message[:2] for message in history[:count]])
        values = [value for side, value in sent if side == to]
        link += [(value, text_of(own, history[:count])) for value in values[len(link):]]
    return link


def messages_on(ring, longest):
    """Each (side, text) that any order of delivery leads to."""
    found, start = set(), ((),) * len(ring)
    seen, stack = {start}, [start]
    while stack:
        state = stack.pop()
        for sender, to in itertools.product(range(len(ring)), "lr"):
            link = link_from(ring[sender], state[sender], to)
            found |= {(to, text) for _, text in link}
            at = (sender + (1 if to == "r" else -1)) % len(ring)
            taken = sum(side == OPPOSITE[to] for side, _, _ in state[at])
            if taken == len(link):
                continue
            history = (*state[at], (OPPOSITE[to], *link[taken]))
            after = (*state[:at], history, *state[at + 1:])
            if len(re.findall(r"\d", text_of(ring[at], history))) <= longest and after not in seen:
                seen.add(after)
                stack.append(after)
    return found


def as_pattern(text):
    ids = sorted(set(re.findall(r"\d", text)))
    return re.sub(r"\d", lambda digit: str(ids.index(digit[0]) + 1), text)


class SidedSets(Case):
    def test_franklin_by_every_run(self):
        # None of these messages involves more than four nodes.
        rings = [(1, *rest) for n in (3, 4) for rest in itertools.permutations(range(2, n + 1))]
        sent = {(to, as_pattern(text)) for ring in rings for to, text in messages_on(ring, 6)}
        found = self.rondo_json("set", "franklin", "-n", 6)
        self.assertEqual({(side[0], text) for side in ("left", "right") for text in found[side]},
                         sent)

    def test_all_that_only_compare(self):
        for name in ("hirschberg-sinclair", "alternating-probes", "ghs", "bodlaender-van-leeuwen",
                     "santoro-korach-rotem"):
            found = self.rondo_json("set", name)
            self.assertTrue(found["comparison_based"] and len(found["right"]) > 1, name)

    def test_refusals(self):
        self.assertRefused(["set", "van-leeuwen-tan"], "deterministic")
        self.assertRefused(["set", "franklin", "-n", 8], "from 3 to 7")
        self.assertRefused(["set", "franklin", "--write", "set.json"], "unidirectional")


if __name__ == "__main__":
    unittest.main()
