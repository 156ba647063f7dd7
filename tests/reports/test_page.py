"""The HTML page, in a real browser."""

import os
import shutil

import pytest
from made_up_runs import write_group
from selenium import webdriver
from selenium.webdriver.common.by import By

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
DRIVER = shutil.which("chromedriver")
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)

pytestmark = pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver on PATH")


@pytest.fixture
def page(dpi, tmp_path):
    """Three tasks, and on the last the ranks are reversed."""
    for task, costs in {"arm": (1, 9), "boat": (2, 20), "<b>cart</b>": (30, 3)}.items():
        for algo, cost in zip(("first", "second_with_a_very_long_name_" * 2), costs, strict=True):
            settings = {"env": task, "algo": algo, "summary": {"commit": "abc123"}}
            write_group(f"runs/{cost}", [cost, 1.1 * cost, 1.2 * cost], **settings)
    assert dpi("report", "runs", "--out", "page.html").code == 0
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*FLAGS.split(), f"user-data-dir={tmp_path / 'profile'}", *["no-sandbox"] * is_root):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        browser.get((tmp_path / "page.html").as_uri())
        yield browser


def find(parent, selector):
    return parent.find_elements(By.CSS_SELECTOR, selector)


def brightness(element, name):
    return sum(map(float, element.value_of_css_property(name).partition("(")[2].rstrip(")").split(",")[:3])) / 3


def test_the_page_answers_on_a_phone_and_in_the_dark(page):
    phone = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    (answer,) = find(page, "#answer")
    assert answer.text.startswith("first leads across 3 tasks") and answer.rect["y"] + answer.rect["height"] < 640
    scores = find(page, "td[data-heading$=IQM]")
    assert len(scores) == 8 and all(
        cell.is_displayed() and cell.rect["x"] + cell.rect["width"] <= 360 for cell in scores
    )

    links = find(page, "nav a")
    assert [link.text for link in links] == ["<b>cart</b>", "arm", "boat"]
    links[1].click()
    (section,) = find(page, ":target")
    assert section.text.startswith("arm: eval_cost") and "threshold" in [
        text.text for text in find(section, "svg text")
    ]
    find(section, "summary")[0].click()
    assert all(fact in section.text for fact in ("dpi train -m env=arm algo=first", "commit abc123", "runs/1/seed2"))
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360

    colors = {}
    for cell in find(page, "td[data-heading=settings]"):
        colors.setdefault(cell.text, set()).add(find(cell, ".swatch")[0].value_of_css_property("border-top-color"))
    assert [len(found) for found in colors.values()] == [1, 1] and len(set.union(*colors.values())) == 2

    for theme, sign in (("light", 1), ("dark", -1)):
        page.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": theme}]}
        )
        background = brightness(find(page, "body")[0], "background-color")
        assert sign * (background - brightness(answer, "color")) > 150
        assert sign * (background - brightness(find(page, "svg text")[0], "fill")) > 150
    assert page.get_log("browser") == []
