import struct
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


@pytest.mark.parametrize(("name", "library"), [("tensorboard", "tensorboardX"), ("wandb", "wandb")])
def test_a_missing_extra_is_named_before_anything_runs(dpi, tmp_path, monkeypatch, name, library):
    monkeypatch.setitem(sys.modules, library, None)
    result = dpi("train", *QUICK_RUN, f"{name}=true")
    assert result.code == 2 and f"dpi-cli[{name}]" in result.err
    assert not list(tmp_path.iterdir())
