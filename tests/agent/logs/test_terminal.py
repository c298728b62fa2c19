import random
import time

import pytest

from paddlecrew.agent.logs.terminal import Terminal

UP, ERASE = "\x1b[A", "\x1b[2K"


def tqdm(done, total=500, label="train"):
    drawing = ("█" * (10 * done // total)).ljust(10)
    return f"{label}: {100 * done // total:3}%|{drawing}| {done}/{total} [00:{done % 60:02}<00:09, 7.50it/s]"


def keras(done, total=500):
    end = f"ETA: {total - done}s" if done < total else "9ms/step"
    return f"{done}/{total} [{('=' * (10 * done // total) + '>').ljust(11, '.')}] - loss: 0.{done} - {end}"


def rich(name, done):
    return f"{name} \x1b[91m{'━' * (done // 10)}╸\x1b[0m {done}%"


def shown(text, size=None):
    data, terminal = text.encode(), Terminal(2**14)
    chunks = [data[at : at + size] for at in range(0, len(data), size)] if size else []
    lines = b"".join(map(terminal.feed, chunks)) + terminal.feed(b"" if size else data, last=True)
    return lines.decode().split("\n")[:-1]


def redrawn(frames):
    return "".join(f"\r{frame}" for frame in frames)


STEPS = range(1, 501)
CASES = {
    "tqdm": (redrawn(map(tqdm, STEPS)) + "\nend\n", [tqdm(500), "end"]),
    "tqdm left early": (redrawn(map(tqdm, range(9))) + "\nend\n", [tqdm(8), "end"]),
    "tqdm with a changing label": (
        redrawn(tqdm(n, label="abc"[n % 3]) for n in STEPS) + "\n",
        [tqdm(500, label="c")],
    ),
    "one bar after another": (redrawn(map(tqdm, [*range(400), *range(300)])), [tqdm(399), tqdm(299)]),
    "nested": (
        f"\r{tqdm(0, 1, 'outer')}" + "".join(f"\n\r{tqdm(n)}{UP}" for n in STEPS) + f"\r{tqdm(1, 1, 'outer')}\n",
        [tqdm(500), tqdm(1, 1, "outer")],
    ),
    "keras": ("".join("\b" * 70 + f"\r{keras(n)}" for n in STEPS) + "\n", [keras(500)]),
    "return at the end": ("".join(f"step {n} loss 0.{n}\r" for n in STEPS) + "\nend\n", ["step 500 loss 0.500", "end"]),
    "backspaces": ("copied   0%" + "".join(f"\b\b\b\b{n:3}%" for n in range(101)) + "\n", ["copied 100%"]),
    "rich": (
        "".join(f"\r{ERASE}" + ("note\n" if n == 50 else "") + rich("a", n) for n in range(101)) + "\n",
        ["note", "a ━━━━━━━━━━╸ 100%"],
    ),
    "text on a bar's line": (
        f"\r{tqdm(1)}first\n\r{tqdm(2)}second\r{tqdm(3)}\r{' ' * 70}\rthird\n\r{tqdm(4)}",
        ["first", "second", "third", tqdm(4)],
    ),
    "text on a bar of unknown form": (
        redrawn([keras(1), keras(2), keras(3) + " careful", keras(4), keras(5)]),
        [keras(3) + " careful", keras(5)],
    ),
    "different texts": ("reading\rsorting\rdone\n", ["reading", "sorting", "done"]),
    "lines that repeat": ("\rstep 1\n\rstep 2\r\nstep 2\n\nstep 2\n", ["step 1", "step 2", "step 2", "", "step 2"]),
    "codes": ("\x1b[1;31m红\x1b[0m\x1b[K \x1b]0;title\x07a\x1b(B\x00\tb\x1b[2J\n", ["红 a\tb"]),
}


@pytest.mark.parametrize("size", [None, 1, 7, 4096])
@pytest.mark.parametrize("case", CASES)
def test_a_bar_leaves_its_last_state_and_text_stays_however_the_output_is_cut(case, size):
    text, lines = CASES[case]
    assert shown(text, size) == lines


@pytest.mark.parametrize("size", [None, 1, 50])
def test_a_display_of_several_rows_leaves_its_first_and_last_state(size):
    def rows(done):
        return f"{rich('a', done)}\nheading\n{rich('b', done)}"

    again = f"\r{ERASE}" + f"\x1b[1A{ERASE}" * 2
    text = rows(0) + "".join(again + (f"note {n}\n" if n in (5, 6) else "") + rows(n) for n in range(101))
    last = ["a ━━━━━━━━━━╸ 100%", "heading", "b ━━━━━━━━━━╸ 100%"]
    assert shown(text + "\n\x1b[?25hend\n", size) == ["a ╸ 0%", "heading", "note 5", "note 6", *last, "end"]


def test_a_status_line_whose_words_always_change_is_a_bar_too():
    lines = shown(redrawn(f"{n}/500 {'abcdefg'[n % 7]}{'hijkl'[n % 5]}.jpg" for n in STEPS))
    assert len(lines) < 6 and lines[-1] == "500/500 dh.jpg"


def test_a_live_bar_is_shown_soon_and_then_ever_more_seldom():
    terminal = Terminal(2**14)
    times = [now for now in range(3 * 3600) if terminal.feed(f"\r{tqdm(now, 20_000)}".encode(), now)]
    assert times[0] < 10 and 30 < len(times) < 70 and times[-1] > 3 * 3600 - 301


def test_a_bar_that_hangs_shows_where():
    terminal = Terminal(2**14)
    assert not terminal.feed(redrawn(map(tqdm, range(9))).encode(), 0) + terminal.pause(1)
    assert terminal.pause(6).decode() == tqdm(8) + "\n"
    assert not terminal.pause(1000) + terminal.feed(b"", last=True)


def test_every_line_and_redraw_is_told_once():
    told = []
    terminal = Terminal(2**14, told.append)
    terminal.feed(f"\r{tqdm(0)}".encode()), terminal.pause(0)
    terminal.feed(f"\x1b[32mloss: 1\x1b[0m\n{redrawn(map(tqdm, STEPS))}\nloss: 1".encode())
    terminal.pause(0), terminal.show_unfinished(), terminal.feed(b"2.5\n", last=True)
    assert b"".join(told).decode().splitlines() == [tqdm(0), "loss: 1", *map(tqdm, STEPS), "loss: 12.5"]


@pytest.mark.parametrize("character", "é训😀")
def test_no_line_is_broken_inside_a_character(character):
    terminal, data = Terminal(100), character.encode() * 1000
    lines = b"".join(terminal.feed(data[at : at + 101]) for at in range(0, len(data), 101))
    lines += terminal.feed(data[:5]) + terminal.show_unfinished() + terminal.feed(data[5:], last=True)
    assert lines.decode().replace("\n", "") == character * 2000


def test_printed_lines_survive_any_mixture_of_bars_in_order():
    chance = random.Random(1)
    for _ in range(300):
        terminal, text, said, lines = Terminal(2**14), "", [], b""
        for n in range(1, 40):
            if chance.random() < 0.3:
                said.append(f"<said {n}>")
                text += chance.choice(["", "\r", f"\r{ERASE}"]) + said[-1] + "\n"
            else:
                text += chance.choice([f"\r{tqdm(n)}", f"\r{keras(n)}", f"\n\r{tqdm(n, 50)}{UP}", f"\r{rich('a', n)}"])
        data = text.encode()
        while data:
            size = chance.randint(1, 200)
            lines += terminal.feed(data[:size]) + (terminal.pause(0) if chance.random() < 0.3 else b"")
            data = data[size:]
        result = (lines + terminal.feed(b"", last=True)).decode()
        places = [result.index(each) for each in said]
        assert places == sorted(places)


def test_no_bytes_raise_or_leave_a_control_code_or_take_long():
    chance = random.Random(2)
    pieces = [*"\r\n\b\x1b[]1/% a训", UP, ERASE, UP + ERASE, "\x1b[?25h", "\x1b[99A\x1b[J", tqdm(1), tqdm(500)]
    for round_ in range(2000):
        terminal, lines, began = Terminal(2**14), b"", time.thread_time()
        for now in range(4):
            chunk = "".join(chance.choices(pieces, k=chance.randint(1, 9))).encode()
            lines += terminal.feed(chunk if round_ % 100 else chunk * (2**16 // len(chunk)), now * 4)
            lines += chance.choice([terminal.show_unfinished, lambda: terminal.pause(9), bytes])()  # noqa: B023
        lines += terminal.feed(b"", last=True)
        assert not set(lines.decode()) & set("\r\b\x1b") and not terminal.is_waiting
        assert time.thread_time() - began < 5
