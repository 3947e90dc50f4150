"""The player, driven in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import autodiff as ad
from autodiff.cli import main
from tests.pictures.test_draw import LABELS
from tests.programs import worked_example


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        give_up("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    page, troubles = browser.new_page(), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda sent: sent.is_navigation_request() or troubles.append(sent.url))
    yield page
    page.close()
    assert not troubles


def numbers(player):
    shown = player.locator("g.node").evaluate_all(
        "boxes => boxes.map(box => [box.dataset.node, box.lastElementChild.textContent])"
    )
    return [float(number) for _, number in sorted(shown)]


def test_clicking_through_the_worked_example(page, tmp_path):
    assert main(["x1*x2 + exp(x1 - x2)", "x1=1", "x2=1", "--html", str(tmp_path / "a.html")]) == 0
    page.goto((tmp_path / "a.html").as_uri())
    assert numbers(page) == [0, 0, 0, 0, 0, 1]
    for name, edges, adjoints in [
        ("v6", 2, [0, 0, 1, 0, 1, 1]),
        ("v5", 1, [0, 0, 1, 1, 1, 1]),
        ("v4", 2, [1, -1, 1, 1, 1, 1]),
        ("v3", 2, [2, 0, 1, 1, 1, 1]),
    ]:
        page.get_by_label("Forward").click()
        assert numbers(page) == adjoints
        expect(page.locator("g.node.current text").first).to_have_text(name)
        expect(page.locator("g.edge.current")).to_have_count(edges)
    expect(page.locator(".rule")).to_contain_text("x2 += adjoint of v3 × ∂v3/∂x2: -1 + 1 × 1 = 0")

    page.get_by_label("Back").click()
    page.keyboard.press("ArrowLeft")
    assert numbers(page) == [0, 0, 1, 1, 1, 1]
    page.get_by_label("Step").fill("0")
    page.clock.install()
    page.get_by_text("Play").click()
    page.clock.run_for(10_000)
    assert numbers(page) == [2, 0, 1, 1, 1, 1]
    expect(page.locator(".play")).to_have_text("Play")


def test_two_players_leave_each_other_alone(page):
    _, x2, f = worked_example()
    page.set_content(ad.steps(f)._repr_html_() + ad.steps(f, {x2: 1})._repr_html_())
    reverse, forward = page.locator(".autodiff-player").all()
    forward.press("End")
    assert numbers(forward) == [0, 1, 1, -1, -1, 0] and numbers(reverse) == [0, 0, 0, 0, 0, 1]
    expect(forward.locator(".rule")).to_contain_text("= 1 × 1 + 1 × (-1) = 0")


def test_labels_stay_text(page):
    page.set_content(ad.steps(ad.sum([ad.Value(1, label) for label in LABELS])).html)
    page.get_by_label("Forward").click()
    for label in LABELS:
        expect(page.locator(".rule")).to_contain_text(f"adjoint of {label} +=")
    expect(page.locator("b")).to_have_count(0)


def test_a_still_picture_shows_where_scripts_do_not_run(browser):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(ad.steps(worked_example()[2]).html)
    assert page.locator("img").bounding_box()["width"] > 400
    expect(page.locator("button")).to_have_count(0)
