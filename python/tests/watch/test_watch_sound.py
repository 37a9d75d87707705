"""Sound programs agree, and compute the same bits as they do alone."""

import copy

import pytest
import torch
import transformers
from programs import Around, train
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint


def trained(model, *args, **kwargs):
    train(model, *args, **kwargs)
    return list(model.state_dict().values())


def with_optimizer(kind, **options):
    def program():
        model = Around(nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(), nn.ReLU(inplace=True)))
        return trained(model, 22, kind(model.parameters(), **options), autocast=torch.bfloat16)

    return program


def scaled(fused):
    def program():
        model = Around(lambda x: checkpoint(functional.dropout, x, use_reentrant=False))
        optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22)
        return trained(model, 10, optimizer, autocast=torch.half, scaler=scaler)

    return program


def scaled_by_hand():
    model, scale = Around(), 2.0**22
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(10):
        with torch.autocast("cpu", torch.half):
            loss = model(torch.randn(6, 8)).float().square().mean()
        optimizer.zero_grad()
        (loss * scale).backward()
        if all(each.grad.isfinite().all() for each in model.parameters()):
            torch._foreach_div_([each.grad for each in model.parameters()], scale)
            optimizer.step()
        else:
            scale /= 2
    return list(model.parameters())


def compensated_sum():
    model = Around()
    total, error = torch.ones(16).bfloat16(), torch.zeros(16).bfloat16()

    def add(step):
        error.add_(2e-4)
        before = total.clone()
        total.add_(error)
        error.add_(before.sub_(total))

    train(model, 80, after=add)
    return [total]


def master_weights():
    model = Around().bfloat16()
    masters = [each.detach().float().requires_grad_() for each in model.parameters()]
    optimizer = torch.optim.Adam(masters, lr=1e-6)
    for _ in range(25):
        model.zero_grad()
        model(torch.randn(6, 8).bfloat16()).float().square().mean().backward()
        for master, weight in zip(masters, model.parameters(), strict=True):
            master.grad = weight.grad.float()
        optimizer.step()
        for master, weight in zip(masters, model.parameters(), strict=True):
            weight.data.copy_(master)
    return masters


def frozen_teacher():
    model = Around()
    teacher = copy.deepcopy(model).bfloat16()
    train(model, 3, after=lambda _: teacher(torch.randn(2, 8).bfloat16()), autocast=torch.bfloat16)
    return list(model.parameters())


def masks_and_guards():
    def function(x):
        keep = (torch.arange(16) < 12).float()
        x = (x + keep.log()).softmax(1) + (x - 1e9 * (1 - keep)).half().softmax(1)
        spread = torch.nanmean(torch.where(x > 0, x, torch.nan).detach())
        return x + spread + 1 / (1 + (x.detach() * 1e4).exp())

    return trained(Around(function))


def cache_that_fills():
    model, cache, results = Around().eval(), torch.empty(8, 4), []
    with torch.inference_mode():
        for at in range(5):
            cache[at] = model(torch.randn(8))
            scores = (cache @ cache[at]).masked_fill(torch.arange(8) > at, -torch.inf)
            results.append(scores.softmax(0)[: at + 1] @ cache[: at + 1])
    return [*results, torch.addmm(torch.empty(4), cache[:4], cache[:4], beta=0)]


def unusual_tensors():
    table, recurrent = nn.Embedding(20, 8, sparse=True), nn.LSTM(8, 8)
    optimizer = torch.optim.SGD([*table.parameters(), *recurrent.parameters()], lr=0.1)
    for _ in range(2):
        x = recurrent(table(torch.randint(20, (9, 2))))[0]
        x = torch.fft.irfft(torch.fft.rfft(x) * 1j) + x.to(torch.float8_e4m3fn).float()
        loss = functional.ctc_loss(x.log_softmax(2), torch.ones(2, 2).long(), [9, 7], [2, 2])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.device("meta"):
        Around()(torch.randn(2, 8))
    return [table.weight, *recurrent.parameters()]


def transforms():
    model, x = Around(), torch.randn(3, 8, requires_grad=True)
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    slope.square().sum().backward()
    return [torch.func.vmap(torch.func.jacrev(model))(x), model.first.weight.grad]


def closures():
    model, x = Around(), torch.randn(6, 8)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        return loss

    optimizer.step(closure)
    return list(model.parameters())


def padded_encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, padding = (
        nn.TransformerEncoder(layer, 2).eval(),
        torch.arange(5) > torch.tensor([[2], [4]]),
    )
    results = []
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            results.append(model(torch.randn(2, 5, 8), src_key_padding_mask=padding))
    return results


def forked_loader():
    data = torch.utils.data.TensorDataset(torch.randn(18, 8))
    batches = iter(torch.utils.data.DataLoader(data, 6, shuffle=True, num_workers=1))
    return trained(Around(), batch=lambda _: next(batches)[0])


def generation():
    shape = {"n_embd": 16, "n_layer": 1, "n_head": 2, "vocab_size": 30, "eos_token_id": 29}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape)).half().eval()
    tokens = torch.tensor([[0, 0, 5], [3, 4, 5]])
    options = {"attention_mask": tokens > 0, "max_new_tokens": 3, "pad_token_id": 0}
    with torch.inference_mode():
        sampled = model.generate(tokens, do_sample=True, top_k=5, top_p=0.9, **options)
    return [sampled, model.generate(tokens, num_beams=2, **options)]


PROGRAMS = {
    "SGD": with_optimizer(torch.optim.SGD, lr=0.01, momentum=0.9, weight_decay=0.01),
    "AdamW": with_optimizer(torch.optim.AdamW),
    "foreach AdamW": with_optimizer(torch.optim.AdamW, foreach=True, amsgrad=True),
    "fused AdamW": with_optimizer(torch.optim.AdamW, fused=True),
    "foreach RMSprop": with_optimizer(torch.optim.RMSprop, foreach=True, centered=True),
    "foreach NAdam": with_optimizer(torch.optim.NAdam, foreach=True),
    "Adafactor": with_optimizer(torch.optim.Adafactor),
    "scaler": scaled(fused=False),
    "fused scaler": scaled(fused=True),
} | {
    each.__name__: each
    for each in (
        *(scaled_by_hand, compensated_sum, master_weights, frozen_teacher, masks_and_guards),
        *(cache_that_fills, unusual_tensors, transforms, closures, padded_encoder, forked_loader),
        generation,
    )
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_sound_program_agrees_and_keeps_its_results(watched, name):
    results = []

    def run():
        torch.manual_seed(0)
        results.append([*PROGRAMS[name](), torch.get_rng_state()])

    run()
    report = watched(run)
    assert report.agrees, report.text
    for alone, observed in zip(*results, strict=True):
        assert torch.equal(alone, observed)
