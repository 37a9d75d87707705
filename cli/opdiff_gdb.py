"""Commands for gdb that show the op at which opdiff has stopped. Load with `source`.

They only read memory, so they work on a core file too, and need nothing but gdb's own Python.
"""

import itertools
import math
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import gdb

# For `struct`, and for NumPy.
CODES = {
    "float32": ("f", "f4"),
    "float64": ("d", "f8"),
    "int64": ("q", "i8"),
    "bool": ("?", "b1"),
}
SIDES = ("reference", "target")
MOST_LINES = 100


def text_of(value: gdb.Value) -> str:
    """A terminal must not obey a name from a model, nor gdb fail on one that it cannot encode."""
    text = value.string("utf-8", "backslashreplace")
    safe = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = gdb.host_charset()
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def bracketed(numbers: Iterable[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in itertools.zip_longest(*rows, fillvalue="")]
    for row in rows:
        print("  " + "   ".join(cell.ljust(widths[at]) for at, cell in enumerate(row)).rstrip())


class Side:
    def __init__(self, value: gdb.Value) -> None:
        self.dtype = text_of(value["dtype"])
        self.address = int(value["data"])
        self.shape = [int(value["shape"][axis]) for axis in range(int(value["rank"]))]
        self.statistics = value["statistics"]

    def read(self, start: int, count: int) -> bytes:
        size = struct.calcsize(CODES[self.dtype][0])
        return bytes(gdb.selected_inferior().read_memory(self.address + start * size, count * size))

    def at(self, index: Sequence[int]) -> float:
        flat = 0
        for place, length in zip(index, self.shape, strict=True):
            flat = flat * length + place
        value: float = struct.unpack(CODES[self.dtype][0], self.read(flat, 1))[0]
        return value


class Tensor:
    def __init__(self, label: str, value: gdb.Value) -> None:
        self.label = label
        self.value = value
        self.name = text_of(value["name"])
        self.sides = {side: Side(value[side]) for side in SIDES if value[side]["dtype"].string()}
        self.shape = next((side.shape for side in self.sides.values()), [])

    def drift(self) -> str:
        return f"{float(self.value['drift']):.3g}" if len(self.sides) == len(SIDES) else "-"

    def print_elements(self, indices: Iterable[Sequence[int]]) -> None:
        sides = {name: side for name, side in self.sides.items() if side.shape == self.shape}
        rows = [["index", *sides]]
        for index in indices:
            values = (side.at(index) for side in sides.values())
            figures = (f"{x:.9g}" if isinstance(x, float) else str(x) for x in values)
            rows.append([bracketed(index), *figures])
        print_table(rows)


def function_of(frame: gdb.Frame) -> str:
    """Without its namespaces, and the parameters that some names come with."""
    name = (frame.name() or "").replace("(anonymous namespace)", "")
    return name.split("(")[0].split("::")[-1]


def find_frame(*functions: str) -> gdb.Frame | None:
    """In the selected thread, or else in the first one, which runs the ops."""
    selected = gdb.selected_thread()
    if selected is None:
        return None
    chosen = gdb.selected_frame()
    try:
        for thread in (selected, min(gdb.selected_inferior().threads(), key=lambda t: t.num)):
            thread.switch()
            frame: gdb.Frame | None = gdb.newest_frame()
            while frame is not None:
                if function_of(frame) in functions:
                    return frame
                frame = frame.older()
        return None
    finally:
        selected.switch()
        chosen.select()


def live_tensors() -> list[Tensor]:
    frame = find_frame("stopped_at")
    if frame is None:
        raise gdb.GdbError("Tensors are shown only where --break or --break-at has stopped.")
    live = frame.read_var("live")
    return [
        Tensor(f"{label}{index}", live[f"{kind}s"][index])
        for label, kind in (("in", "input"), ("out", "result"))
        for index in range(int(live[f"{kind}_count"]))
    ]


def find_tensor(word: str) -> Tensor:
    tensors = live_tensors()
    found = [x for x in tensors if x.label == word] or [x for x in tensors if x.name == word]
    if not found:
        labels = ", ".join(x.label for x in tensors) or "none"
        raise gdb.GdbError(f"There is no tensor {word!r} here. The op has: {labels}.")
    if not found[0].sides:
        raise gdb.GdbError(f"Neither side holds {word!r} as a tensor.")
    return found[0]


def ranges_of(text: str, shape: Sequence[int]) -> list[range]:
    """Reads a subscript as NumPy would, but keeps every axis."""
    parts = [part.strip() for part in text.strip("[] ").split(",") if part.strip()]
    if "..." in parts:
        at = parts.index("...")
        parts[at : at + 1] = [":"] * (len(shape) - len(parts) + 1)
    if len(parts) > len(shape):
        raise gdb.GdbError(f"{text} has more axes than {bracketed(shape)}.")
    ranges = []
    for part, length in itertools.zip_longest(parts, shape, fillvalue=":"):
        axis = range(int(length))
        try:
            if ":" in part:
                ranges.append(axis[slice(*(int(x) if x else None for x in part.split(":")))])
            else:
                ranges.append(range(place := axis[int(part)], place + 1))
        except (IndexError, TypeError, ValueError):
            raise gdb.GdbError(f"{part!r} is no index or range in an axis of {length}.") from None
    return ranges


def show_op() -> None:
    """Print the current op, with its inputs and results.
    Usage: opdiff op"""
    frame = find_frame("stopped_at", "died_in", "run_op")
    if frame is None or not text_of(frame.read_var("op")):
        raise gdb.GdbError("No op is running.")
    op = f"{text_of(frame.read_var('op'))} ({text_of(frame.read_var('type'))})"
    if function_of(frame) != "stopped_at":
        print(op)
        return
    live = frame.read_var("live")
    cause, iterations = text_of(frame.read_var("cause")), text_of(live["iterations"])
    print(
        (op if cause == "none" else f"{cause} in {op}")
        + (f" in iteration {iterations}" if iterations else "")
    )
    for line in filter(None, (text_of(live["source"]), text_of(live["summary"]))):
        print(f"  {line}")
    print()
    rows = [[x.label, x.name, bracketed(x.shape), x.drift()] for x in live_tensors() if x.sides]
    print_table([["", "tensor", "shape", "drift"], *rows])


def show_statistics(tensor: str = "out0") -> None:
    """Print a tensor's statistics on both sides.
    Usage: opdiff stats [TENSOR]"""
    x = find_tensor(tensor)
    print(f"{x.name}, drift {x.drift()}")
    rows = [["", "shape", "min", "max", "mean", "zero", "inf", "nan"]]
    for name, side in x.sides.items():
        figures = [f"{float(side.statistics[key]):.6g}" for key in ("min", "max", "mean")]
        counts = [str(int(side.statistics[key])) for key in ("zero", "inf", "nan")]
        rows.append([name, bracketed(side.shape), *figures, *counts])
    print_table(rows)


def show_slice(tensor: str = "out0", *subscript: str) -> None:
    """Print some elements of a tensor on both sides.
    Usage: opdiff slice TENSOR [0, 2:5, ...]"""
    x = find_tensor(tensor)
    ranges = ranges_of(" ".join(subscript), x.shape)
    x.print_elements(
        itertools.islice(itertools.product(*(r[:MOST_LINES] for r in ranges)), MOST_LINES)
    )
    if (more := math.prod(map(len, ranges)) - MOST_LINES) > 0:
        print(f"  and {more} more; `opdiff save` writes them all")


def show_worst(tensor: str = "out0", count: str = "10") -> None:
    """Print the elements that differ most, up to 100.
    Usage: opdiff worst [TENSOR [COUNT]]"""
    x = find_tensor(tensor)
    if not count.isdecimal():
        raise gdb.GdbError(f"{count!r} is no count.")
    if [side.shape for side in x.sides.values()] != [x.shape] * len(SIDES):
        raise gdb.GdbError("The sides do not both have it, in one shape.")
    flats = [int(x.value["worst"][at]) for at in range(int(x.value["worst_count"]))]
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(len(x.shape))]
    if not flats:
        print("No element differs.")
        return
    x.print_elements(
        [flat // stride % length for stride, length in zip(strides, x.shape, strict=True)]
        for flat in flats[: int(count)]
    )


def save(tensor: str, file: str, side: str = "target") -> None:
    """Write one side of a tensor as a NumPy file.
    Usage: opdiff save TENSOR FILE.npy [target|reference]"""
    x = find_tensor(tensor)
    if side not in x.sides:
        raise gdb.GdbError(f"There is no {side!r} of it, only: {', '.join(x.sides)}.")
    array = x.sides[side]
    order = "<" if sys.byteorder == "little" else ">"
    kind = order + CODES[array.dtype][1]
    header = repr({"descr": kind, "fortran_order": False, "shape": tuple(array.shape)})
    header += " " * (-(len(header) + 11) % 64) + "\n"
    size, piece = math.prod(array.shape), 1 << 20
    try:
        with Path(file).expanduser().open("wb") as out:
            out.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode())
            for start in range(0, size, piece):
                out.write(array.read(start, min(piece, size - start)))
    except OSError as error:
        raise gdb.GdbError(f"Cannot write {file}: {error.strerror}.") from None
    print(f"Wrote the {side}'s {x.name}, {array.dtype} {bracketed(array.shape)}, to {file}")


class Family(gdb.Command):
    """Show the op at which opdiff has stopped.
    TENSOR is in0, in1, ... or out0, out1, ..., or a tensor's name. The default is out0."""

    def __init__(self) -> None:
        super().__init__("opdiff", gdb.COMMAND_DATA, prefix=True)


class Helper(gdb.Command):
    def __init__(self, name: str, function: Callable[..., None], counts: range) -> None:
        self.__doc__ = "\n".join(line.strip() for line in (function.__doc__ or "").splitlines())
        self.usage = self.__doc__.splitlines()[-1]
        self.function = function
        self.counts = counts
        super().__init__(f"opdiff {name}", gdb.COMMAND_DATA)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        words = gdb.string_to_argv(argument)
        if len(words) not in self.counts:
            raise gdb.GdbError(self.usage)
        self.function(*words)


Family()
Helper("op", show_op, range(1))
Helper("stats", show_statistics, range(2))
Helper("slice", show_slice, range(sys.maxsize))
Helper("worst", show_worst, range(3))
Helper("save", save, range(2, 4))
