"""Pictures into a file: MP4, GIF, or a sheet of stills."""

import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import imageio
import numpy as np
from PIL import Image, ImageDraw

from dpi_cli.tasks.mujoco.camera import Picture

SHEET_COLUMNS = 4
SHEET_PICTURES = 16


def encode_mp4(pictures: Iterable[Picture], frame_seconds: float) -> bytes:
    os.environ["IMAGEIO_FFMPEG_NO_PREVENT_SIGINT"] = "1"  # or it forks, which can deadlock once JAX has threads
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "video.mp4")
        with imageio.get_writer(path, fps=1 / frame_seconds, macro_block_size=2) as writer:
            for picture in pictures:
                writer.append_data(picture)
        return path.read_bytes()


def encode_gif(pictures: Iterable[Picture], frame_seconds: float) -> bytes:
    frames = [Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE) for picture in pictures]
    # A GIF counts in hundredths of a second. Rounding the running total keeps it in real time.
    durations = np.diff(10 * np.round(100 * frame_seconds * np.arange(len(frames) + 1))).tolist()
    content = io.BytesIO()
    frames[0].save(content, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return content.getvalue()


def encode_sheet(pictures: Iterable[Picture], labels: Sequence[str]) -> bytes:
    stills = [Image.fromarray(picture) for picture in pictures]
    width, height = stills[0].size
    sheet = Image.new("RGB", (SHEET_COLUMNS * width, -(-len(stills) // SHEET_COLUMNS) * height), "white")
    for index, (still, label) in enumerate(zip(stills, labels, strict=True)):
        ImageDraw.Draw(still).text(
            (width - 8, 6), label, "white", anchor="ra", font_size=16, stroke_width=2, stroke_fill="black"
        )
        sheet.paste(still, (index % SHEET_COLUMNS * width, index // SHEET_COLUMNS * height))
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
