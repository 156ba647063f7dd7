import json
import struct
import subprocess
import sys

import pytest
from support import QUICK_RUN, timeless_rows
from tensorboardX.proto.event_pb2 import Event


def scalars(run, name):
    """A record is its length, a checksum, an event and another checksum."""
    (path,) = (run / "tensorboard").iterdir()
    content, points = path.read_bytes(), []
    while content:
        (size,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        points += [(event.step, value.simple_value) for value in event.summary.value if value.tag == name]
    return points


def test_the_log_is_one_curve_whenever_it_is_switched_on(dpi, tmp_path):
    run = tmp_path / "run"
    assert dpi("train", *QUICK_RUN, "iterations=2", "out=run").code == 0
    assert not (run / "tensorboard").exists()
    for iterations in (2, 4):
        assert dpi("train", *QUICK_RUN, f"iterations={iterations}", "tensorboard=true", "out=run").code == 0
        rows = timeless_rows(run)
        for name in ("eval_cost", "episodes"):
            assert scalars(run, name) == [(row["steps"], pytest.approx(row[name])) for row in rows if name in row]


def wandb_rows(path):
    """The file is a LevelDB log after a 7-byte header: blocks of 32 KiB, in which a record may be cut into parts."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, position, record, rows = path.read_bytes(), 7, b"", {}
    while position + 7 <= len(content):
        size, part = struct.unpack_from("<HB", content, position + 4)
        record, position = record + content[position + 7 : position + 7 + size], position + 7 + size
        position += -position % 2**15 if -position % 2**15 < 7 else 0
        if part in (1, 4):  # whole, or the last
            items, record = Record.FromString(record).history.item, b""
            row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
            rows |= {row["_step"]: row} if row else {}
    return list(rows.values())


def test_wandb_gets_every_row_under_one_id(dpi, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / kind))
    for iterations in (2, 4):
        words = ["train", *QUICK_RUN, f"iterations={iterations}", "wandb=true", "out=run"]
        subprocess.run([sys.executable, "-m", "dpi_cli", *words], check=True)
    first, second = sorted(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    assert first.name == second.name
    rows, logged = timeless_rows("run"), wandb_rows(second)
    assert len(logged) == len(rows) == 5 and "eval_cost" in logged[-1]
    assert all(row.items() <= copy.items() for row, copy in zip(rows, logged, strict=True))
    assert not (tmp_path / "wandb").exists()


@pytest.mark.parametrize(("name", "library"), [("tensorboard", "tensorboardX"), ("wandb", "wandb")])
def test_a_missing_extra_is_named_before_anything_runs(dpi, tmp_path, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    result = dpi("train", *QUICK_RUN, f"{name}=true")
    assert result.code == 2 and f"dpi-cli[{name}]" in result.err
    assert not list(tmp_path.iterdir())
