"""What TensorFlow's ops and functions take, give and change."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
BRANCHES = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})
# What AutoGraph makes of `for batch in dataset`.
DATASET_LOOPS = frozenset({"ScanDataset", "ReduceDataset"})
VARIABLES = frozenset({"VarHandleOp", "Variable", "VariableV2"})
READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd"})
CHECKS = frozenset({"CheckNumerics", "CheckNumericsV2"})
MUST_COMPILE = "_XlaMustCompile"

_RUNS_FUNCTIONS = CALLS | BRANCHES | LOOPS | DATASET_LOOPS
_ASKS_A_VARIABLE = frozenset({"VariableShape", "VarIsInitializedOp", "IsVariableInitialized"})
_copies = itertools.count()


@functools.cache
def op_definition(kind: str) -> Any:
    """None for the name of a function."""
    return op_def_registry.get(kind)


def function_named(name: str) -> Any:
    context.ensure_initialized()
    return context.context().get_function_def(name)


def argument_sizes(arguments: Any, attributes: Mapping[str, Any]) -> list[int]:
    """How many tensors each of an op's input or output arguments stands for."""

    def size(argument: Any) -> int:
        if argument.number_attr:
            return int(attributes[argument.number_attr].i)
        if argument.type_list_attr:
            return len(attributes[argument.type_list_attr].list.type)
        return 1

    return [size(argument) for argument in arguments]


def argument_types(arguments: Any, attributes: Mapping[str, Any]) -> list[int]:
    types: list[int] = []
    for argument, size in zip(arguments, argument_sizes(arguments, attributes), strict=True):
        if argument.type_list_attr:
            types += attributes[argument.type_list_attr].list.type
        else:
            has_own = argument.type or argument.type_attr not in attributes
            types += [argument.type if has_own else attributes[argument.type_attr].type] * size
    return types


@functools.cache
def written_inputs(kind: str) -> int:
    """How many of its first inputs are variables that the op changes."""
    stem = kind.removeprefix("Resource").removeprefix("Sparse")
    writes = stem.startswith(("Assign", "Apply", "Scatter", "StridedSliceAssign", "CountUpTo"))
    definition = op_definition(kind)
    if definition is None or not (writes or kind in ("RngReadAndSkip", "RngSkip")):
        return 0
    resource = 20
    return sum(each.is_ref or each.type == resource for each in definition.input_arg)


def draws(kind: str) -> bool:
    """Whether its results come from outside the graph: a generator, an iterator or a table."""
    definition = op_definition(kind)
    if definition is None or not definition.is_stateful or not definition.output_arg:
        return False
    is_followed = (
        kind in _RUNS_FUNCTIONS | VARIABLES | READS | CHECKS | _ASKS_A_VARIABLE
        or kind.startswith(("TensorArray", "Stack"))
        or kind == "Print"
    )
    return not is_followed and not written_inputs(kind)


def is_backward(name: str) -> bool:
    return "gradient_tape/" in name or "_grad/" in name or "/gradients/" in f"/{name}"


def function_attributes(node: Any) -> list[Any]:
    """The functions that a call, a branch or a loop runs. Each has a `name`, which can be set."""
    if node.op not in _RUNS_FUNCTIONS:
        return []
    values = [node.attr[key] for key in sorted(node.attr)]
    return [x.func for x in values if x.HasField("func")] + [
        each for x in values if x.HasField("list") for each in x.list.func
    ]


def is_compiled(function: Any) -> bool:
    return MUST_COMPILE in function.attr and bool(function.attr[MUST_COMPILE].b)


class Use(NamedTuple):
    """What a function does with an argument that is a variable."""

    dtype: int
    is_written: bool


class Functions:
    """Finds functions by name, each once."""

    def __init__(self, find: Callable[[str], Any] = function_named) -> None:
        self.find = functools.cache(find)
        self.uses = functools.cache(self._uses)

    def callees(self, node: Any) -> list[Any]:
        names = [each.name for each in function_attributes(node)]
        return [self.find(name) for name in (names if op_definition(node.op) else [node.op])]

    def nodes_under(self, nodes: Any, seen: set[str] | None = None) -> Iterator[Any]:
        """With those of all the functions that they run."""
        seen = set() if seen is None else seen
        for node in nodes:
            yield node
            for function in self.callees(node):
                if function.signature.name not in seen:
                    seen.add(function.signature.name)
                    yield from self.nodes_under(function.node_def, seen)

    def uses_of_node(self, node: Any) -> dict[int, Use]:
        """By the place among its inputs."""
        count = sum(not text.startswith("^") for text in node.input)
        written = written_inputs(node.op)
        if written or node.op in READS:
            key = next((key for key in ("dtype", "T") if key in node.attr), None)
            # A generator's state is the one variable whose type goes unsaid.
            dtype = node.attr[key].type if key else 9
            return dict.fromkeys(range(written or 1), Use(dtype, written > 0))
        found: dict[int, Use] = {}
        for function in self.callees(node):
            # A node's last inputs are its function's last arguments.
            shift = count - len(function.signature.input_arg)
            for at, use in self.uses(function.signature.name).items():
                if use.is_written or at + shift not in found:
                    found[at + shift] = use
        return found

    def _uses(self, name: str) -> dict[int, Use]:
        function = self.find(name)
        nodes = {node.name: node for node in function.node_def}
        places = {each.name: at for at, each in enumerate(function.signature.input_arg)}

        def argument_behind(text: str) -> int | None:
            while text not in places:
                node = nodes[text.partition(":")[0]]
                if node.op in LOOPS | {"IdentityN"}:
                    text = node.input[int(text.rpartition(":")[2])]
                elif node.op in ("Identity", "Enter", "Switch"):
                    text = node.input[0]
                else:
                    return None
            return places[text]

        found: dict[int, Use] = {}
        for node in function.node_def:
            for at, use in self.uses_of_node(node).items():
                place = argument_behind(node.input[at])
                if place is not None and (use.is_written or place not in found):
                    found[place] = use
        return found


def register(function: Any, remove: Callable[[Callable[[], None]], Any]) -> str:
    """Under a new name. `remove` is given what takes it out of the runtime again."""
    name = function.signature.name = f"{function.signature.name}_opdiff{next(_copies)}"
    context.context().add_function_def(function)
    remove(functools.partial(context.context().remove_function, name))
    return name


def edited(
    functions: Functions, name: str, edit: Callable[[Any], bool], keep: Callable[[Any], str]
) -> Any:
    """A copy of a function, in which `edit` has had its way with it and with all that it runs.

    `edit` tells whether it changed a function, and `keep` gives a changed inner one its new name.
    """

    def copy_of(original: str) -> tuple[Any, bool]:
        source = functions.find(original)
        copy = type(source)()
        copy.CopyFrom(source)
        has_changed = False
        for node in copy.node_def:
            if op_definition(node.op) is None:
                has_changed |= renamed(node.op) != node.op
                node.op = renamed(node.op)
            for each in function_attributes(node):
                has_changed |= renamed(each.name) != each.name
                each.name = renamed(each.name)
        return copy, edit(copy) or has_changed

    @functools.cache
    def renamed(original: str) -> str:
        copy, has_changed = copy_of(original)
        return keep(copy) if has_changed else original

    return copy_of(name)[0]
