"""The forward and the backward pass as one graph, in which each op knows the line it is from."""

from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel

from opdiff.errors import InputError
from opdiff.torch.exporting import ORIGIN, Origin
from opdiff.torch.rules import BACKWARD_RULES, NORM_RULES


def differentiated(flat: Any, tensors: list[Any]) -> dict[str, Any]:
    """The parameters and inputs that require a gradient, by the name of that."""
    named = [*flat.root.named_parameters(), *zip(flat.call.tensors, tensors, strict=True)]
    return {f"gradient/{name}": x for name, x in named if x.requires_grad}


class Attributing(torch.fx.Interpreter):
    """Runs the forward graph under a tracer. Autograd's hooks tell which op it later undoes."""

    def __init__(self, module: Any, marks: list[tuple[int, Origin]], seen: set[Any]) -> None:
        super().__init__(module)
        self.marks = marks
        self.seen = seen

    def mark(self, origin: Origin) -> None:
        self.marks.append((len(get_proxy_mode().tracer.graph.nodes), origin))

    def run_node(self, node: Any) -> Any:
        origin = Origin.of(node)
        self.mark(origin)
        result = super().run_node(node)
        results = result if isinstance(result, list | tuple) else [result]
        waiting = [getattr(x, "grad_fn", None) for x in results]
        while waiting:
            step = waiting.pop()
            if step is not None and step not in self.seen:
                self.seen.add(step)
                step.register_prehook(lambda _: self.mark(origin._replace(is_backward=True)))
                waiting += [earlier for earlier, _ in step.next_functions]
        return result


class Joint(torch.nn.Module):
    """Holds the weights, so that they become constants and not inputs."""

    def __init__(self, graph: Any, weights: dict[str, Any]) -> None:
        super().__init__()
        self.graph = graph
        self.weights = [name.replace(".", "/") for name in weights]
        for name, value in zip(self.weights, weights.values(), strict=True):
            self.register_buffer(name, value.detach())

    def forward(self, *inputs: Any) -> Any:
        held = [getattr(self, name) for name in self.weights]
        # Only so does the exporter see each node's origin.
        with torch.fx.traceback.preserve_node_meta():
            return torch.fx.Interpreter(self.graph).run(held, list(inputs))


def with_gradients(program: Any, flat: Any, tensors: list[Any]) -> tuple[Any, list[str]]:
    """Its last input is the seed. Gives it with the names of its results."""
    # The fused kernels of attention have no backward pass in ONNX.
    with sdpa_kernel(SDPBackend.MATH):
        # This makes autocast's casts explicit. Other ops stay whole, for their own gradients.
        program = program.run_decompositions(dict(NORM_RULES))
    signature = program.graph_signature
    state = {**program.state_dict, **program.constants}
    weights = {spec.target: state[spec.target] for spec in signature.input_specs if spec.target}
    result_place = [spec.kind.name for spec in signature.output_specs].index("USER_OUTPUT")
    wanted = differentiated(flat, tensors)
    # Tied weights are one tensor under several names, and get one gradient.
    owners = {name: id(x) for name, x in flat.named_parameters(remove_duplicate=False)}
    keys = [owners.get(name) for name in weights] + [id(x) for x in tensors]
    names = ["loss"]
    marks: list[tuple[int, Origin]] = []

    def joint(held: list[Any], given: list[Any]) -> list[Any]:
        *inputs, seed = given
        leaves: dict[int | None, Any] = {id(x): None for x in wanted.values()}
        operands: list[Any] = []
        for key, x in zip(keys, held + inputs, strict=True):
            if key in leaves and leaves[key] is None:
                leaves[key] = x.requires_grad_()
            operands.append(leaves.get(key, x))
        loss = Attributing(program.graph_module, marks, set()).run(*operands)[result_place]
        if not loss.requires_grad:
            raise InputError("the loss depends on no parameter that requires a gradient")
        sources = {name: leaves[id(x)] for name, x in wanted.items() if leaves[id(x)] is not None}
        start = seed.to(loss.dtype).reshape(loss.shape)
        found = torch.autograd.grad(loss, list(sources.values()), start, allow_unused=True)
        names.extend(name for name, x in zip(sources, found, strict=True) if x is not None)
        return [loss, *(x for x in found if x is not None)]

    device = next(iter(wanted.values()), torch.empty(0)).device
    given = [*(x.detach().clone() for x in tensors), torch.ones((), device=device)]
    with (
        torch.enable_grad(),
        torch.autograd.set_multithreading_enabled(False),
        sdpa_kernel(SDPBackend.MATH),
    ):
        graph = make_fx(joint, BACKWARD_RULES, "fake")(
            [x.detach() for x in weights.values()], given
        )
    attribute(graph, marks)
    return torch.export.export(Joint(graph, weights), tuple(given), strict=False), names


def attribute(graph: Any, marks: list[tuple[int, Origin]]) -> None:
    starts = dict(marks)
    origin = Origin()
    for place, node in enumerate(graph.graph.nodes):
        origin = starts.get(place, origin)
        node.meta["custom"] = {ORIGIN: origin}
