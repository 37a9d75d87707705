"""Run by test_live_kernels.py, with Triton's interpreter switched on."""

import torch
import triton
import triton.language as tl

import opdiff


@triton.jit
def softmax_rows(source, result, width, block: tl.constexpr, padding: tl.constexpr):
    columns = tl.arange(0, block)
    places = tl.program_id(0) * width + columns
    x = tl.load(source + places, mask=columns < width, other=padding).to(tl.float32)
    terms = tl.exp(x - tl.max(x, 0))
    tl.store(result + places, terms / tl.sum(terms, 0), mask=columns < width)


def softmax(x, padding=-float("inf")):
    result = torch.empty_like(x)
    softmax_rows[(len(x),)](x, result, x.shape[1], triton.next_power_of_2(x.shape[1]), padding)
    return result


def formula(x, padding=None):
    return x.softmax(-1)


torch.manual_seed(0)
for dtype in (torch.float32, torch.float16):
    x = torch.randn(6, 60, dtype=dtype)
    report = opdiff.check_kernel(softmax, formula, x)
    assert report.agrees, report
    assert not report.data["not_judged"], report
    # Lanes beyond the row add to its sum, unless its width is a power of two.
    assert opdiff.check_kernel(softmax, formula, (x[:, :32].contiguous(), 0.0)).agrees
    culprit = opdiff.check_kernel(softmax, formula, (x, 0.0)).culprit
    assert (culprit.op, culprit.cause) == ("softmax", "wrong-result"), culprit

report = opdiff.assert_agrees(lambda x: softmax(x * 2).log(), torch.randn(6, 60))
assert [group["ops"] for group in report.data["not_judged"]] == [["softmax_rows"]], report
