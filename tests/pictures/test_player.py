"""The player, driven in a real browser."""

import math
import os
import random
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import autodiff as ad
from autodiff.cli import main
from autodiff.core.catalogue import OPERATIONS
from autodiff.output.notation import inputs_first, number, printable
from autodiff.pictures.spellings import JAVASCRIPT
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


def numbers(player, row="derivative"):
    shown = player.locator("g[data-node]").evaluate_all(
        "(boxes, row) => boxes.map(b => [+b.dataset.node, b.querySelector('.' + row).textContent])",
        row,
    )
    return [float(number) if number else None for _, number in sorted(shown)]


def network():
    rng = random.Random(0)
    xs = [ad.Value(rng.uniform(-1, 1), f"x{i}") for i in range(3)]
    for width in (6, 6, 1):
        weights = [[ad.Value(rng.uniform(-1, 1)) for _ in range(len(xs) + 1)] for _ in range(width)]
        xs = [ad.dot(row, [*xs, 1]).tanh() for row in weights]
    return (xs[0] - 1) ** 2


def chain():
    v = x = ad.Value(0.5, "x")
    for _ in range(50):
        v = v * x + 1
    return v


def test_clicking_through_the_worked_example(page, tmp_path):
    assert main(["x1*x2 + exp(x1 - x2)", "x1=1", "x2=1", "--html", str(tmp_path / "a.html")]) == 0
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator(".title")).to_have_text("v6 = x1 * x2 + exp(x1 - x2)")
    for known in range(2, 7):
        assert numbers(page, "value") == [1, 1, 1, 0, 1, 2][:known] + [None] * (6 - known)
        assert numbers(page) == [None] * 6
        page.get_by_label("Next").click()
    assert numbers(page) == [0, 0, 0, 0, 0, 1]
    expect(page.locator("g.unreached")).to_have_count(5)
    for name, edges, adjoints in [
        ("v6", 2, [0, 0, 1, 0, 1, 1]),
        ("v5", 1, [0, 0, 1, 1, 1, 1]),
        ("v4", 2, [1, -1, 1, 1, 1, 1]),
        ("v3", 2, [2, 0, 1, 1, 1, 1]),
    ]:
        page.get_by_label("Next").click()
        assert numbers(page) == adjoints
        expect(page.locator("g.node.current text").first).to_have_text(name)
        expect(page.locator("g.edge.current")).to_have_count(edges)
    expect(page.locator(".rule")).to_contain_text("x2 += adjoint of v3 × ∂v3/∂x2: -1 + 1 × 1 = 0")

    page.get_by_label("Back").click()
    page.mouse.click(1, 1)
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press("ArrowLeft")
    assert numbers(page) == [0, 0, 1, 1, 1, 1]
    page.get_by_text("2. Reverse sweep").click()
    assert numbers(page) == [0, 0, 0, 0, 0, 1]
    page.get_by_text("1. Evaluation").click()
    page.clock.install()
    page.get_by_text("Play").click()
    page.clock.run_for(20_000)
    assert numbers(page) == [2, 0, 1, 1, 1, 1]
    expect(page.locator(".play")).to_have_text("Play")


# Goes through every step, and lists what is out of sight or too small.
OUT_OF_SIGHT = """() => {
  const part = (selector) => document.querySelector(selector);
  const inside = (inner, outer) => inner.left >= outer.left && inner.right <= outer.right
    && inner.top >= outer.top && inner.bottom <= outer.bottom;
  const screen = new DOMRect(0, 0, innerWidth, innerHeight), faults = [];
  const box = (selector) => part(selector).getBoundingClientRect();
  while (part(".next").ariaDisabled !== "true") {
    part(".next").click();
    const check = (holds, what) => holds || faults.push(`${part(".count").textContent}: ${what}`);
    for (const name of [".controls", ".rule", ".stage", ".tools", ".note"]) {
      check(inside(box(name), screen), name);
    }
    check(part(".rule").scrollHeight <= part(".rule").clientHeight, "the explanation is cut");
    if (part(".rule").textContent.startsWith("Start")) continue;
    check(inside(box(".node.current"), box(".stage")), "the node");
    for (const text of document.querySelectorAll(".current text")) {
      check(parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a >= 12, "its text");
    }
  }
  return faults;
}"""


@pytest.mark.parametrize("graph", [lambda: worked_example()[2], network, chain])
def test_every_step_is_in_sight_and_readable(page, graph):
    html = ad.steps(graph()).html
    for width, height in [(390, 720), (1280, 800)]:
        page.set_viewport_size({"width": width, "height": height})
        page.set_content(html)
        assert page.evaluate(OUT_OF_SIGHT) == []


def test_an_explanation_that_cannot_fit_says_that_it_scrolls(page):
    page.set_content(ad.steps(ad.sum([ad.Value(i) for i in range(100)])).html)
    expect(page.locator(".more")).to_be_hidden()
    page.keyboard.press("End")
    expect(page.locator(".more")).to_be_in_viewport()
    expect(page.locator(".node.current")).to_be_in_viewport(ratio=1)


def test_zoom_pan_and_fit_all(page):
    page.set_content(ad.steps(chain()).html)
    first, last = page.locator("[data-node='1']"), page.locator("[data-node='100']")
    start = first.bounding_box()
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(550, 400)
    page.mouse.up()
    assert first.bounding_box()["x"] == pytest.approx(start["x"] - 50, abs=1)
    page.get_by_label("Zoom in").click()
    assert first.bounding_box()["width"] > 1.3 * start["width"]
    expect(last).not_to_be_in_viewport()
    page.get_by_text("Fit all").click()
    expect(first).to_be_in_viewport()
    expect(last).to_be_in_viewport()
    page.get_by_text("Follow").click()
    assert first.bounding_box() == pytest.approx(start, abs=1)


# Types each input, and then reads every number: in the sweep's lines, the boxes and the edges.
READ_ALL = """(player, point) => {
  const all = (selector) => [...player.querySelectorAll(selector)];
  all("[type=number]").forEach((field, i) => {
    field.value = point[i];
    field.dispatchEvent(new Event("input"));
  });
  all(".act")[1].click();
  const lines = [];
  while (all(".next")[0].ariaDisabled !== "true") {
    all(".next")[0].click();
    lines.push(all(".rule div").map((line) => line.textContent));
  }
  const texts = (key, selector) => Object.fromEntries(
    all(`[data-${key}]`).map((g) => [g.dataset[key], g.querySelector(selector).textContent]));
  return [lines, texts("node", ".value"), texts("node", ".derivative"), texts("edge", "text")];
}"""


def arithmetic(lines):
    return [line.split(":  ")[-1] for line in lines[1:] if ":  " in line or line.startswith("=")]


def check_against_the_engine(page, function, recorded_at, points):
    def sweeps_at(point):
        xs = [ad.Value(x, f"x{i}") for i, x in enumerate(point)]
        root = function(*xs)
        return root, [ad.steps(root), ad.steps(root, {xs[0]: 1.0, xs[2]: -0.5})]

    page.set_content("".join(steps._repr_html_() for steps in sweeps_at(recorded_at)[1]))
    for point in points:
        root, both = sweeps_at(point)
        nodes = inputs_first(root.nodes())
        for player, steps in zip(page.locator(".autodiff-player").all(), both, strict=True):
            lines, values, derivatives, partials = player.evaluate(READ_ALL, point)
            assert list(map(arithmetic, lines)) == [arithmetic(step.lines) for step in steps]
            assert values == {str(i): number(node.data) for i, node in enumerate(nodes)}
            assert derivatives == {str(i): number(steps[-1].state[x]) for i, x in enumerate(nodes)}
            assert partials == {
                f"{i} {j}": number(partial)
                for i, node in enumerate(nodes)
                for j, partial in enumerate(node.partials)
            }


def test_every_operation_follows_its_inputs(page):
    def everything(positive, x, y, z):
        special = {"pick": [-2.0, x, y, z], "where": [1.0, x, y], "pow": [positive, x]}
        special |= {name: [positive] for name in ("sqrt", "log", "log2", "log10", "acosh")}
        special |= {"cbrt": [y]}
        results = [x**3, 2**y, ad.logsumexp([x, y]), ad.where(False, x, y)]
        for name in JAVASCRIPT:
            op = OPERATIONS[name]
            results.append(op.apply(special.get(name, [x, y, z, positive][: len(op.rules) or 4])))
        return ad.dot(results, [1.1**i for i in range(len(results))])

    points = [(2.7, -0.63, 0.81, 3.1), (1.3, 0.41, 0.41, -2e-7), (1.9, 0.0, -0.77, 41.3)]
    check_against_the_engine(page, everything, (1.5, 0.3, 0.2, 0.1), points)


def test_numbers_are_written_as_python_writes_them(page):
    points = [(1.0625, 0.15625, 99995.5), (1e6, -1.0005, 123456.0), (1e-4, 9.9996e-5, 9999.5)]
    check_against_the_engine(page, lambda x, y, z: x * y - z, (1, 2, 3), points)


def test_typing_and_dragging_name_the_node_that_has_no_value_or_slope(page):
    x = ad.Value(2.0, "x")
    page.set_content(ad.steps(x.sqrt() * 3).html)
    page.keyboard.press("End")
    page.get_by_label("Drag x").fill("4")
    assert numbers(page, "value") == [4, 2, 6] and numbers(page) == [0.75, 3, 1]
    for typed, words in [("-1", "has no finite value"), ("0", "has no finite slope")]:
        page.get_by_label("x", exact=True).fill(typed)
        expect(page.locator(".note")).to_have_text(f"v2 = sqrt(x) {words} at x = {typed}.")
        expect(page.locator("[data-node='0'] .derivative")).to_have_text("undefined")
    page.keyboard.press("ArrowLeft")  # It moves the caret, and not the player.
    expect(page.locator(".count")).to_have_text("step 5 of 5")
    page.get_by_text("Reset inputs").click()
    assert numbers(page, "value")[0] == 2
    expect(page.locator(".note")).to_contain_text("The graph stays the one that was recorded")


def test_there_is_no_slope_where_there_is_no_value(page):
    page.set_content(ad.steps(ad.Value(2.0, "x").log()).html)
    page.keyboard.press("End")
    page.get_by_label("x", exact=True).fill("-2")
    expect(page.locator(".edge text")).to_have_text("undefined")
    expect(page.locator(".node.fault")).to_contain_text("log(x)")


def test_dead_edges_are_dashed(page):
    page.set_content(ad.steps((2 * ad.Value(-1.0, "x")).relu()).html)
    page.keyboard.press("End")
    dashes = "paths => paths.map(path => getComputedStyle(path).strokeDasharray !== 'none')"
    assert page.locator(".edge > path").evaluate_all(dashes) == [True, True]
    page.get_by_label("x", exact=True).fill("1")
    assert page.locator(".edge > path").evaluate_all(dashes) == [False, False]


def test_an_operation_with_no_spelling_fixes_the_inputs(page, monkeypatch):
    monkeypatch.delitem(JAVASCRIPT, "cos")  # The rule of sin needs it.
    impostor = ad.primitive("exp", math.sin, lambda x, out: math.cos(x))
    for op, missing in [(impostor, "exp"), (ad.sin, "cos")]:
        page.set_content(ad.steps(2 * op(ad.Value(1.0))).html)
        page.locator(".autodiff-player").press("End")
        assert numbers(page) == [1.081, 2, 1]
        expect(page.locator(".note")).to_contain_text(f"as this page cannot compute {missing}")
        expect(page.locator(".inputs input")).to_have_count(0)


def test_an_input_that_was_set_after_the_recording_is_owned_up_to(page):
    x = ad.Value(2.0, "x")
    square, error = x * x, ad.erf(x)
    x.data = 3.0
    page.set_content(ad.steps(square).html)
    page.keyboard.press("End")
    assert numbers(page, "value") == [3, 9] and numbers(page) == [6, 1]
    expect(page.locator(".note")).to_contain_text("(see x): the numbers here follow")
    page.set_content(ad.steps(error).html)
    expect(page.locator(".note")).to_contain_text("(see x): the other numbers do not follow")


def test_two_players_leave_each_other_alone(page):
    _, x2, f = worked_example()
    page.set_content(ad.steps(f)._repr_html_() + ad.steps(f, {x2: 1})._repr_html_())
    reverse, forward = page.locator(".autodiff-player").all()
    forward.press("End")
    assert numbers(forward) == [0, 1, 1, -1, -1, 0] and numbers(reverse) == [None] * 6
    expect(forward.locator(".rule")).to_contain_text("= 1 × 1 + 1 × (-1) = 0")


def test_labels_stay_text(page):
    labels = [*LABELS, "\x010\x01"]
    page.set_content(ad.steps(ad.sum([ad.Value(1, label) for label in labels])).html)
    page.keyboard.press("End")
    for label in map(printable, labels):
        expect(page.locator(".rule")).to_contain_text(label)
        expect(page.locator(".inputs")).to_contain_text(label)
    expect(page.locator(".title")).to_contain_text(LABELS[0])
    expect(page.locator("b")).to_have_count(0)


def test_a_still_picture_shows_where_scripts_do_not_run(browser):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(ad.steps(worked_example()[2]).html)
    assert page.locator("img").bounding_box()["width"] > 400
    expect(page.locator("button")).to_have_count(0)
