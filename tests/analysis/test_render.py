import sys

import imageio
import numpy as np
import pytest
from PIL import Image, ImageSequence
from robots import REINFORCE, SLIDER, assert_refused, write_robot


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


def untrained(dpi, *words):
    assert dpi("train", *words, *REINFORCE, "steps=0", "out=run").code == 0


def gif_frames(path):
    with Image.open(path) as gif:
        return [(np.array(frame.convert("RGB"), int), frame.info["duration"]) for frame in ImageSequence.Iterator(gif)]


def test_mujoco_is_filmed_without_a_display(dpi, tmp_path):
    untrained(dpi, *write_robot(tmp_path), "env.velocity_noise=3")
    assert dpi("render", "run", "--width", "160").code == 0
    with imageio.get_reader("run/episode.mp4") as reader:
        frames, rate = np.array(list(reader.iter_data()), int), reader.get_meta_data()["fps"]
    assert (frames.shape, rate) == ((6, 120, 160, 3), 25)
    assert np.abs(frames[-1] - frames[0]).max() > 50
    assert_refused(dpi("render", "run", "--camera", "side"), "no cameras")


def test_without_opengl_one_line_gives_the_remedy(dpi, tmp_path, monkeypatch):
    untrained(dpi, *write_robot(tmp_path), "env.velocity_noise=3")
    before = sorted(path.name for path in (tmp_path / "run").iterdir())
    for backend in ("egl", "osmesa"):
        monkeypatch.setitem(sys.modules, f"mujoco.{backend}", None)
    result = dpi("render", "run")
    assert_refused(result, "apt-get install libegl1")
    assert result.err.count("\n") == 1
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == before


@pytest.mark.parametrize(("name", "milliseconds"), [("cartpole", 40), ("helicopter_funnel", 50)])
def test_built_in_tasks_are_sketched_in_real_time(dpi, name, milliseconds):
    untrained(dpi, f"env={name}", "env.horizon=12")
    assert dpi("render", "run", "--out", "a.gif", "--width", "240").code == 0
    frames = gif_frames("a.gif")
    assert sum(duration for _, duration in frames) == 13 * milliseconds
    assert np.abs(frames[-1][0] - frames[0][0]).max() > 100


def test_a_gymnasium_environment_draws_itself(dpi):
    untrained(dpi, *SLIDER)
    assert dpi("render", "run", "--out", "a.gif").code == 0
    np.testing.assert_allclose([frame.mean() for frame, _ in gif_frames("a.gif")], 20 * np.arange(11), atol=4)
    assert dpi("render", "run", "--out", "a.gif", "--steps", "3").code == 0
    np.testing.assert_allclose([frame.mean() for frame, _ in gif_frames("a.gif")], 20 * np.arange(4), atol=4)
    assert dpi("render", "run", "--out", "a.png").code == 0
    assert Image.open("a.png").size == (4 * 30, 3 * 20)
    assert_refused(dpi("render", "run", "--out", "a.avi"), ".mp4, .gif or .png")
