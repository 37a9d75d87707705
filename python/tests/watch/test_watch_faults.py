import ctypes

import numpy as np
import pytest
import torch
from programs import Around, blamed, train
from torch import nn
from torch.nn.functional import cross_entropy, ctc_loss
from torch.utils.checkpoint import checkpoint

import opdiff


def scaled_from(step, factor, dtype=torch.float32):
    return lambda now: (torch.randn(6, 8) * (factor if now >= step else 1)).to(dtype)


def test_a_square_that_overflows_is_blamed_though_all_after_it_is_finite(watched):
    def norm(x):
        square = x.pow(2)  # here
        return x * (square.mean(1, keepdim=True) + 1e-3).rsqrt()

    report = watched(lambda: train(Around(norm).half(), 5, batch=scaled_from(3, 600, torch.half)))
    culprit = blamed(report, "overflow", "forward", 3)
    assert culprit["reaches"]["target"]["nan"] == 0 and ".float()" in culprit["cure"]
    assert culprit["first_reference"] == pytest.approx(culprit["operands"][0]["element"] ** 2)


def test_an_overflow_that_the_culprit_hides_is_not_called_harmless(watched):
    def twice(x):
        mask = torch.full_like(x, -300).triu(1) * 300
        large = torch.full_like(x, 300)
        first = large + large * 217.5  # here
        return (x + mask).softmax(1) + first - large.square()

    report = watched(lambda: train(Around(twice).half()))
    blamed(report, "overflow", "forward", 0)
    effects = {finding.type: finding.effect for finding in report.findings}
    assert effects == {"mul": "harmless", "add": "harmful", "pow": "unknown"}


def test_an_op_in_place_is_described_by_the_operand_that_it_destroyed(watched):
    def grow(x):
        y = torch.full_like(x, 300)
        y.mul_(y)  # here
        return x + y

    culprit = blamed(watched(lambda: train(Around(grow).half())), "overflow", "forward", 0)
    assert culprit["operands"][0]["element"] == 300 and culprit["first_reference"] == 90000


def test_a_write_into_part_of_a_tensor_is_followed(watched):
    def pack(x):
        packed = torch.zeros(6, 16, dtype=torch.half)
        packed[2:4] = x[2:4].detach() * 1e6  # here
        packed[4:] = 1
        return x + packed

    blamed(watched(lambda: train(Around(pack))), "overflow", "forward", 0)


def test_a_gradient_is_blamed_on_its_forward_line_with_its_value_and_row(watched):
    def angle(x):
        cosine = x.tanh() * 0.5
        cosine = torch.cat([cosine[:4], cosine[4:5] * 0 + 1, cosine[5:]])
        return cosine.acos()  # here

    culprit = blamed(watched(lambda: train(Around(angle))), "invalid", "backward", 0)
    assert culprit["rows"] == [4] and culprit["forward_values"][0]["element"] == 1


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_gradient_inside_a_checkpoint_is_blamed_on_its_line(watched, reentrant):
    def root(x):
        return (x * 0).sqrt()  # here

    model = Around(lambda x: checkpoint(root, x, use_reentrant=reentrant))
    blamed(watched(lambda: train(model)), "invalid", "backward", 0)


def test_the_gradient_of_a_write_through_a_view_is_blamed_on_that_line(watched):
    def root(x):
        y = x * 0
        y[:, :3].sqrt_()  # here
        return torch.zeros(16) + y

    blamed(watched(lambda: train(Around(root))), "invalid", "backward", 0)


def test_a_custom_backward_is_blamed_on_its_own_line(watched):
    class Halve(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x / 2

        @staticmethod
        def backward(ctx, gradient):
            return gradient / (gradient - gradient)  # here

    blamed(watched(lambda: train(Around(Halve.apply))), "invalid", "backward", 0)


def test_a_nan_that_where_hides_from_the_forward_pass_is_blamed(watched):
    def guarded(x):
        root = x.sqrt()  # here
        return torch.where(x > 0, root, 0)

    culprit = blamed(watched(lambda: train(Around(guarded))), "invalid")
    assert culprit["reaches"]["sink"] == "weight"


def test_a_harmless_overflow_does_not_take_the_blame_for_a_later_fault(watched):
    def both(x):
        x = torch.sigmoid((x * 300).exp())
        return (x - 0.75).log()  # here

    report = watched(lambda: train(Around(both)))
    blamed(report, "invalid", "forward", 0)


def test_the_logarithm_of_a_probability_that_vanished_is_an_underflow(watched):
    def entropy(x):
        p = (x * 200).softmax(1)
        logarithm = p.log()  # here
        return p * logarithm

    culprit = blamed(watched(lambda: train(Around(entropy))), "underflow", "forward", 0)
    assert "log_softmax" in culprit["cure"]


def test_a_row_that_is_all_mask_is_blamed_on_the_softmax(watched):
    def attend(x):
        x = x.masked_fill(torch.arange(6)[:, None] == 1, -torch.inf)
        return x.softmax(1)  # here

    assert blamed(watched(lambda: train(Around(attend))), "invalid")["rows"] == [1]


@pytest.mark.parametrize("foreach", [False, True])
def test_an_epsilon_that_fp16_loses_is_blamed_in_the_optimiser(watched, foreach):
    model = Around(lambda x: x * (torch.arange(16) > 3)).half()
    optimizer = torch.optim.Adam(model.parameters(), foreach=foreach)
    report = watched(lambda: train(model, optimizer=optimizer))
    assert blamed(report, "underflow", "optimizer", 0, "# update")["constant"] == 1e-8


def test_a_fused_optimisers_state_that_overflows_is_blamed(watched):
    model = Around(lambda x: x).half()
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.5), fused=True)
    report = watched(lambda: train(model, 3, optimizer, scaled_from(1, 5e3, torch.half)))
    assert blamed(report, "overflow", "optimizer", 1, "# update")["reaches"]["sink"] == "state"


@pytest.mark.parametrize(
    "normalise",
    [
        lambda x: nn.functional.normalize(x * 0),  # here
        lambda x: x * 0 / (x.abs() * 0 + torch.tensor(1e-9)),  # here
        lambda x: x * 0 / (x.abs() * 0 + torch.tensor(1e-9).half()),  # here
    ],
)
def test_a_lost_epsilon_is_found_however_it_is_written(watched, normalise):
    blamed(watched(lambda: train(Around(normalise).half())), "underflow", "forward", 0)


def test_a_bound_that_rounds_to_one_is_blamed_and_not_the_logarithm(watched):
    def odds(x):
        p = (x * 100).sigmoid().clamp(1e-9, 1 - 1e-9)  # here
        return (1 - p).log()

    blamed(watched(lambda: train(Around(odds))), "rounding", "forward", 0)


def test_running_statistics_that_overflow_are_blamed_though_the_result_is_sound(watched):
    norm = nn.BatchNorm1d(16)
    model = Around(lambda x: norm(x))  # here
    model.norm = norm
    report = watched(lambda: train(model.half(), 4, batch=scaled_from(2, 5e3, torch.half)))
    assert blamed(report, "overflow", "forward", 2)["reaches"]["name"] == "norm.running_var"


def test_a_clipping_factor_that_python_computed_is_followed(watched):
    def program():
        model = Around().half()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        (model(torch.randn(6, 8).half()).float().sum() * 100).backward()
        total = sum((x.grad * x.grad).sum() for x in model.parameters())  # here
        for x in model.parameters():
            x.grad.mul_(min(1, 1 / total.item() ** 0.5))
        optimizer.step()

    blamed(watched(program), "overflow", "optimizer", 0)


def test_a_weight_that_is_updated_by_hand_is_judged(watched):
    def program():
        model = Around().half()
        for _ in range(2):
            model(torch.randn(6, 8).half()).sum().backward()
            model.second.bias.data -= 3e4 * model.second.bias.grad  # here

    blamed(watched(program), "overflow", "optimizer")


def test_a_loss_scale_that_collapses_is_blamed_on_what_overflows(watched):
    def steep(x):
        return x + (x * 0).sqrt()  # here

    scaler = torch.amp.GradScaler("cpu", init_scale=8)
    report = watched(lambda: train(Around(steep), 9, autocast=torch.half, scaler=scaler))
    arrival = blamed(report, "invalid", "backward")["reaches"]
    assert (arrival["sink"], arrival["step"], scaler.get_scale()) == ("loss-scale", 3, 0.5)


def test_steps_that_a_scaler_skips_are_counted(watched):
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    model = Around(lambda x: (x + 50).log())  # here
    batch = scaled_from(11, 1e3)
    report = watched(lambda: train(model, 12, batch=batch, autocast=torch.half, scaler=scaler))
    blamed(report, "invalid", "forward", 11)
    assert report.data["skipped_steps"] == 24 - np.log2(scaler.get_scale()) > 0


def test_two_optimisers_that_take_turns_make_one_step(watched):
    def program():
        models = Around(), Around(lambda x: (x + 50).log())  # here
        optimizers = [torch.optim.SGD(each.parameters(), lr=0.01) for each in models]
        for step in range(5):
            for model, optimizer in zip(models, optimizers, strict=True):
                train(model, 1, optimizer, lambda _, now=step: scaled_from(3, 1e3)(now))

    blamed(watched(program), "invalid", "forward", 3)


def average_in_place(average, weight):
    average.mul_(0.999).add_(weight, alpha=0.001)  # here


def average_by_copy(average, weight):
    average.copy_(0.999 * average + 0.001 * weight)  # here


def average_of_lists(average, weight):
    torch._foreach_lerp_([average], [weight], 0.001)  # here


@pytest.mark.parametrize("update", [average_in_place, average_by_copy, average_of_lists])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_an_average_that_stands_still_in_bf16_is_blamed(watched, update, dtype):
    def program():
        model = Around()
        average = torch.ones(16, dtype=dtype)
        train(model, 30, after=lambda _: update(average, model.first.bias.detach().to(dtype) + 1.2))

    report = watched(program)
    if dtype is torch.float32:
        assert report.agrees, report.text
    else:
        assert blamed(report, "rounding")["movement"]["moved"] == 0


def test_running_statistics_that_stand_still_in_bf16_are_blamed(watched):
    def program():
        norm = nn.BatchNorm1d(8, momentum=0.002).bfloat16()
        for _ in range(60):
            norm(1.3 * torch.randn(64, 8).bfloat16())  # here

    assert blamed(watched(program), "rounding")["movement"]["name"] == "running_var"


def test_unwritten_memory_is_blamed_on_its_allocation_whatever_it_holds(watched):
    class Gated(Around):
        def __init__(self):
            super().__init__(lambda x: x * self.gain)
            self.gain = nn.Parameter(torch.empty(16))  # here
            self.gain.data[:15] = 1

    assert blamed(watched(lambda: train(Gated())), "uninitialised")["bad_elements"] == 1


def test_nan_that_native_code_wrote_is_not_blamed_on_its_reader(watched):
    def native(x):
        result, values = torch.empty_like(x), np.full(x.shape, np.nan, np.float32)  # here
        ctypes.memmove(result.data_ptr(), values.ctypes.data, values.nbytes)
        return x + result

    assert blamed(watched(lambda: train(Around(native))), "invalid")["event"] == "unseen-write"


def test_nan_that_a_custom_op_wrote_is_blamed_on_its_call(watched, request):
    calls = []

    @torch.library.custom_op(f"watched::root{id(request)}", mutates_args=())
    def root(x: torch.Tensor) -> torch.Tensor:
        calls.append(x)
        return x.sqrt()

    model = Around(lambda x: root(x.detach()))  # here
    assert blamed(watched(lambda: train(model)), "invalid")["event"] == "kernel"
    assert len(calls) == 1


def test_nan_in_the_data_is_blamed_where_it_enters(watched):
    def batch(step):
        values = np.ones((6, 8), np.float32)
        values[3, 1] = np.nan if step == 2 else 0
        return torch.from_numpy(values)  # here

    culprit = blamed(watched(lambda: train(Around(), batch=batch)), "invalid", "forward", 2)
    assert (culprit["event"], culprit["rows"]) == ("outside-data", [3])


def test_autocasts_stale_cache_is_blamed(watched):
    def program():
        model = Around()
        with torch.autocast("cpu", torch.bfloat16):
            train(model, 20, torch.optim.Adam(model.parameters(), 0.05), autocast=torch.bfloat16)

    culprit = watched(program).data["culprit"]
    assert culprit["cause"] == "stale" and "autocast" in culprit["related"]["source"]["text"]


def test_an_op_that_refuses_nan_is_traced_to_its_source():
    with pytest.raises(RuntimeError, match="probability"), opdiff.watch() as watch:
        logits = Around()(torch.randn(2, 8)).half().abs() / 1e-6  # here
        torch.multinomial(logits.softmax(1), 1)
    blamed(watch.report, "overflow")


def test_composite_ops_are_seen_in_pieces_under_inference_mode(watched):
    def program():
        model = Around(lambda x: (x * 1e6).to(torch.half).float())  # here
        with torch.inference_mode():
            model(torch.randn(6, 8))

    assert blamed(watched(program), "overflow", "forward", 0)["type"] == "_to_copy"


def test_a_whole_number_that_fp16_cannot_hold_is_blamed_on_its_cast(watched):
    def positions(x):
        times = torch.tensor([70_000]).half()  # here
        return x + times.sin()

    blamed(watched(lambda: train(Around(positions))), "overflow", "forward", 0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_an_average_that_is_a_new_tensor_each_step_is_judged(watched, dtype):
    def program():
        model, teacher = Around(), Around().to(dtype)

        def average(step):
            for old, new in zip(teacher.parameters(), model.parameters(), strict=True):
                old.data = old.data * 0.9995 + new.data.to(dtype) * 0.0005  # here

        train(model, 30, after=average)

    report = watched(program)
    assert report.agrees if dtype is torch.float32 else blamed(report, "rounding"), report.text


def test_a_program_without_modules_has_steps_and_weights(watched):
    def program():
        weight = torch.ones(3, requires_grad=True)
        for _ in range(3):
            loss = weight.sum() + 0 * (weight - 0.5).sqrt().sum()  # here
            loss.backward()
            with torch.no_grad():
                weight -= 0.25 * weight.grad
            weight.grad = None

    assert blamed(watched(program), "invalid", "backward", 2)["reaches"]["sink"] == "weight"


def test_a_number_is_a_loss_only_if_the_program_calls_it_one(watched):
    def evaluate():
        error = Around().half()(torch.ones(8).half()).detach() + 200
        loss = error.square().sum() / 4  # here
        loss.item()

    def report_perplexity():
        loss = Around()(torch.ones(8)).sum() + 200
        loss.exp().item()
        part_loss = loss[loss < 0].mean()
        part_loss.item()

    assert blamed(watched(evaluate), "overflow")["reaches"]["sink"] == "loss"
    assert watched(report_perplexity).agrees


@pytest.mark.parametrize(
    ("error", "verdict"),
    [(SystemExit(1), "diverged"), (ValueError("got NaN"), "diverged"), (KeyError(), "incomplete")],
)
@pytest.mark.parametrize("once_a_step", [False, True])
def test_a_program_that_stops_itself_at_nan_is_traced_to_its_source(error, verdict, once_a_step):
    with pytest.raises(type(error)), opdiff.watch(once_a_step=once_a_step) as watch:
        total = (Around()(torch.ones(8)) - 9).log().sum()  # here
        if not total.isfinite():
            raise error
    assert watch.report.verdict == verdict
    assert verdict == "incomplete" or blamed(watch.report, "invalid")


@pytest.mark.parametrize("read", [lambda x: x, lambda x: x.argmax(1), lambda x: x > 0])
def test_a_row_that_was_never_written_is_blamed_however_it_is_read(watched, read):
    class Rows(nn.Module):
        def forward(self, x):
            rows = torch.empty(3, 4)  # here
            rows[:2] = x
            return read(rows)

    blamed(watched(lambda: Rows()(torch.ones(4))), "uninitialised")


def test_a_masks_infinity_is_a_fault_in_the_loss(watched):
    def program():
        logits = Around()(torch.ones(2, 8)).masked_fill(torch.arange(4) == 3, -torch.inf)
        nn.functional.cross_entropy(logits, torch.tensor([0, 3])).backward()  # here

    assert "masked" in blamed(watched(program), "invalid", "forward")["cure"]


def test_the_row_is_named_when_the_model_is_called_with_keywords(watched):
    x = torch.ones(5, 8)
    x[3] = 1e4
    model = Around(lambda x: (x + 50).log())  # here
    assert blamed(watched(lambda: model(x=x)), "invalid")["rows"] == [3]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x * 1e5, "overflow"),  # here
        (lambda x: torch.div(2, x.relu()) * 0, "invalid"),  # here
        (lambda x: (x.float() * 1e6).half(), "overflow"),  # here
        (lambda x: (x + 3e4) * 1.5 + 3e4, "overflow"),  # here
    ],
)
def test_a_large_result_is_read_unless_it_is_sure_to_be_finite(watched, function, cause):
    blamed(watched(lambda: Around(function).half()(torch.randn(5000, 8).half())), cause)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.ReLU(inplace=True), nn.SiLU(), nn.Tanh()])
def test_the_plotted_range_is_exact_where_a_forecast_spared_the_reading(watched, activation):
    model, x = Around(activation), torch.randn(5000, 8) * 9
    ranges = {each["module"]: each["peaks"] for each in watched(lambda: model(x)).data["ranges"]}
    assert ranges["Around.function"] == [activation(model.first(x)).abs().max().item()]


def test_fp32_weights_that_cannot_move_are_blamed(watched):
    model = Around()
    for weight in model.parameters():
        nn.init.uniform_(weight, 1, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=4e-8)
    report = watched(lambda: train(model, 60, optimizer, lambda _: torch.ones(6, 8)))
    blamed(report, "rounding", "optimizer", comment="# update")


@pytest.mark.parametrize(
    ("function", "cure"),
    [
        (lambda x: ctc_loss(x[None], torch.tensor([1, 2]), [1], [2]), "zero_infinity"),  # here
        (lambda x: cross_entropy(x[None], torch.tensor([-100])), "ignore_index"),  # here
        (lambda x: x[:1].std(), "two elements"),  # here
        (lambda x: x[:0].mean(), "over nothing"),  # here
        (lambda x: (x.sum() + 9).acos(), "domain"),  # here
    ],
)
@pytest.mark.filterwarnings("ignore:std")
def test_the_cure_fits_the_op(watched, function, cure):
    report = watched(lambda: function(Around()(torch.ones(8))).backward())
    assert cure in blamed(report, "invalid", "forward")["cure"]


@pytest.mark.parametrize(("is_registered", "module"), [(True, "2.act"), (False, "2.Square")])
def test_a_module_that_all_blocks_share_is_named_in_its_caller(watched, is_registered, module):
    class Square(nn.Module):
        def forward(self, x):
            return x * x  # here

    square = Square()

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.act = square if is_registered else None

        def forward(self, x):
            return square(x)

    # 5, 25, 625, and then 390,625.
    model = nn.Sequential(Block(), Block(), Block())
    report = watched(lambda: model(torch.full((2,), 5.0).half()))
    assert blamed(report, "overflow", "forward")["source"]["module"] == module
