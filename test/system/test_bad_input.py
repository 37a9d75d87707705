"""What takes a real process, or a file that another library must write."""

import io
import json
import resource
import signal
import subprocess
import time
import zipfile

import h5py
import numpy as np
import pytest

from support import OPDIFF, ROOT

SAMPLE = ROOT / "samples/rms_norm"
RUN = [OPDIFF, "run", SAMPLE / "model.onnx", "--target", "emulated"]
INPUTS = dict(np.load(SAMPLE / "inputs.npz"))


def run(*flags, **options):
    words = [*RUN, *flags]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def header_of(shape):
    buffer = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return buffer.getvalue()


def test_packed_hdf5_gives_what_a_plain_npz_gives(tmp_path):
    with h5py.File(tmp_path / "é 数据.h5", "w") as file:
        for name, value in INPUTS.items():
            wide = value.astype(value.dtype.newbyteorder(">"))
            file.create_dataset(name, data=wide, compression="gzip", shuffle=True)
    plain, packed = (
        json.loads(run("--inputs", path, "--json", "-").stdout)
        for path in (SAMPLE / "inputs.npz", tmp_path / "é 数据.h5")
    )
    assert packed["ops"] == plain["ops"]


def test_datasets_that_unpack_past_the_limit_together_are_refused(tmp_path):
    with h5py.File(tmp_path / "sparse.h5", "w") as file:
        for index in range(100):
            file.create_dataset(f"part{index}", (1 << 20,), "f4", chunks=True)
    done = run("--inputs", tmp_path / "sparse.h5", "--max-memory", "16M")
    assert done.returncode == 3
    assert 'with "part' in done.stdout and "--max-memory" in done.stdout


def test_a_zip_bomb_is_refused(tmp_path):
    def refusal(start, *flags):
        with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", start + bytes(1 << 25))
        done = run("--inputs", tmp_path / "bomb.npz", *flags)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    code, text = refusal(header_of((1 << 23,)), "--max-memory", "16M")
    assert code == 3 and "unpacks to more than 16 MiB" in text
    code, text = refusal(header_of((4,)))
    assert code == 2 and "takes 16 bytes, but it has 33554432" in text


@pytest.mark.parametrize("flag", ["--json", "--html", "--trace", "--save-outputs"])
def test_a_full_disk_harms_no_report_that_was_there(tmp_path, flag):
    (tmp_path / "report").write_text("yesterday's")
    done = run(
        *["--inputs", SAMPLE / "inputs.npz", flag, tmp_path / "report"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
    )
    assert done.returncode == 2
    assert "cannot write" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["report"]
    assert (tmp_path / "report").read_text() == "yesterday's"


def test_an_interrupt_leaves_no_draft(tmp_path):
    (tmp_path / "trace.h5").write_text("yesterday's")
    words = [*RUN, "--repeat", "100000000", "--trace", tmp_path / "trace.h5"]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(list(tmp_path.iterdir())) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == ["trace.h5"]
    assert (tmp_path / "trace.h5").read_text() == "yesterday's"
