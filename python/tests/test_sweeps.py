from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from distributed import Client, LocalCluster
from helpers import SAMPLE

import opdiff


class Square(torch.nn.Module):
    def forward(self, x):
        return x * x


def test_a_sweep_over_dask_finds_the_first_sample_that_diverges():
    # 256 squared is the first whole number past FP16's range. Two shapes take two captures.
    samples = [torch.full((2 + n % 2,), 250.0 + n, dtype=torch.float16) for n in range(10)]
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        report = opdiff.sweep(Square(), iter(samples), client.get_executor(), in_flight=3)
    assert [x["verdict"] for x in report.data["samples"]] == ["agree"] * 6 + ["diverged"] * 4
    assert (report.sample, report.culprit.cause) == (6, "overflow")
    assert "sample-6" in report.text
    square = report.data["ops"][0]["outputs"][0]
    assert (square["reference"]["min"], square["reference"]["max"]) == (250**2, 259**2)
    assert (square["target"]["finite"], square["target"]["inf"]) == (15, 10)


@pytest.mark.parametrize("form", ["path", "carried", "shared"])
def test_a_sweep_gives_what_one_run_of_all_samples_gives(tmp_path, form):
    ((name, values),) = np.load(SAMPLE / "inputs.npz").items()
    samples = [{name: values * scale} for scale in (1e-5, 2e-5, 3e-5, 1, 4e-5)]
    for index, sample in enumerate(samples):
        np.savez(tmp_path / f"{index}.npz", **sample)
    whole = opdiff.check(SAMPLE / "model.onnx", tmp_path, precision="fp16")
    model = SAMPLE / "model.onnx" if form == "path" else onnx.load(SAMPLE / "model.onnx")
    shared = tmp_path if form == "shared" else None
    with ThreadPoolExecutor(2) as pool:
        swept = opdiff.sweep(model, samples, pool, chunk=2, shared=shared, precision="fp16")
    assert swept.sample == whole.sample == 3
    assert swept.culprit == whole.culprit
    assert swept.data["findings"] == whole.data["findings"]
    for ours, theirs in zip(swept.data["ops"], whole.data["ops"], strict=True):
        assert ours["outputs"][0]["target"] == pytest.approx(theirs["outputs"][0]["target"])


def test_a_sweep_draws_samples_only_as_it_needs_them_and_stops_at_a_bad_one():
    drawn = []

    def endless():
        while True:
            drawn.append(1)
            yield np.zeros(3)

    with ThreadPoolExecutor(1) as pool, pytest.raises(opdiff.InputError, match="sample-0"):
        opdiff.sweep(SAMPLE / "model.onnx", endless(), pool, chunk=2, in_flight=2)
    assert len(drawn) <= 5
