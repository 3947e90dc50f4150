import sys
import time
from xml.etree import ElementTree

import matplotlib.figure
import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value
from tests.programs import random_program, worked_example

matplotlib.use("agg")
SVG = "{http://www.w3.org/2000/svg}"
LABELS = [
    "<b>x</b>",
    "a&amp;b & c",
    "\"'{a|b}[c]]>",
    "a\\N\\G\\",
    "</script><!--",
    "速度",
    "-->",
    "$x$",
    'charset="x"',
    'charset = "latin1" é',
]


def groups(picture, kind):
    root = ElementTree.fromstring(picture.svg)
    return [g for g in root.iter(f"{SVG}g") if kind in g.get("class", "").split()]


def words(group):
    return " ".join(" ".join(text.text or "" for text in group.iter(f"{SVG}text")).split())


def boxes(picture):
    return [words(group) for group in groups(picture, "node")]


def test_the_worked_example_before_and_after_each_sweep():
    x1, _, f = worked_example()
    assert "v4 = x1 - x2 value 0" in boxes(ad.draw(f)) and "adjoint" not in ad.draw(f).svg
    f.backward()
    assert {"x1 value 1 adjoint 2", "v5 = exp(v4) value 1 adjoint 1"} < set(boxes(ad.draw(f)))
    assert sorted(map(words, groups(ad.draw(f), "edge"))) == ["-1"] + ["1"] * 6
    f.forward({x1: 1})
    assert "v6 = v3 + v5 value 2 tangent 2 adjoint 1" in boxes(ad.draw(f))
    across = {
        words(g)[:2]: float(g.find(f"{SVG}text").get("x")) for g in groups(ad.draw(f), "node")
    }
    assert max(across["x1"], across["x2"]) < across["v4"] < across["v5"] < across["v6"]


def test_small_numbers_double_edges_and_colours():
    x, off, tiny = Value(3, "x"), Value(-1, "off"), Value(1, "tiny")
    f = off.relu() + 1e-9 * tiny - x * x
    f.backward()
    picture = ad.draw(f)
    assert "tiny value 1 adjoint 1e-9" in boxes(picture)
    assert list(map(words, groups(picture, "edge"))).count("3") == 2
    fills = {words(g).split()[0]: g.find(f"{SVG}path").get("fill") for g in groups(picture, "node")}
    assert len({fills[name] for name in ("x", "off", "tiny", "v8")}) == 4


@pytest.mark.parametrize(
    ("label", "shown"),
    [*zip(LABELS, LABELS, strict=True), ("a\nb\0", r"a\nb\x00"), ("x" * 10_000, "x" * 39 + "…")],
    ids=lambda text: ascii(text)[:20],
)
def test_a_label_stays_text(label, shown):
    root = ad.primitive(label, abs, lambda x, out: 1.0)(Value(1, label))
    assert boxes(ad.draw(root)) == [f"{shown} value 1", f"v2 = {shown}({shown}) value 1"]
    cells = ElementTree.fromstring(ad.table(root)._repr_html_()).iter("td")
    assert next(cells).text == shown
    assert next(ElementTree.fromstring(root.parents[0]._repr_html_()).iter("b")).text == shown


@pytest.mark.parametrize("name", [*LABELS, "ends in: "], ids=ascii)
def test_a_folded_box_keeps_its_operations_name(name):
    operation = ad.primitive(name, abs, lambda x, out: 1.0)
    root = ad.sum([operation(Value(1)) for _ in range(40)])
    assert boxes(ad.draw(root))[1].startswith(f"{name.strip()} nodes 40")


def chain(steps):
    value = Value(0.5, "x")
    for _ in range(steps):
        value = (0.9 * value).sin()
    return value


def test_a_network_folds_into_layers_whatever_the_batch():
    model, rng = nn.MLP(64, [32, 10], rng=0), np.random.default_rng(0)
    for rows in (1, 100):
        loss = sum(nn.cross_entropy(model(x), 3) for x in rng.normal(size=(rows, 64)))
        loss.backward()
        drawn = boxes(ad.draw(loss))
        assert len(drawn) < 6
        assert drawn[0].startswith(f"Layer 1 nodes {64 * rows:,} W1, b1 2,080 rms adjoint")
        assert drawn[1].startswith(f"Layer 2 nodes {10 * rows:,} W2, b2 330 rms adjoint")
        assert any(box.startswith("dot → relu") for box in boxes(ad.draw(loss, focus="Layer 1")))


def test_a_chain_folds_into_its_repeated_step_and_opens_again():
    root = chain(50_000)
    assert boxes(ad.draw(root))[2].startswith("steps 2 to 49,999 nodes 99,996")
    assert "focus=" in ad.draw(root).svg
    assert boxes(ad.draw(root, focus="v501"))[-2].startswith("v501 = sin(v500)")
    assert "99,941 of 100,001 nodes are left out" in str(ad.table(root))
    assert root._repr_svg_() is None and "sin" in root._repr_html_()
    assert "sin(v2)" in chain(1)._repr_svg_()
    for refused in (lambda: ad.steps(root), lambda: ad.draw(root, max_nodes=10**6)):
        with pytest.raises(ValueError, match="100,001 nodes"):
            refused()


@pytest.mark.parametrize("seed", range(8))
def test_folding_keeps_every_node_in_a_few_boxes(seed):
    program, point = random_program(seed, steps=40 * (seed + 1), width=seed % 3 + 1)
    root = program([Value(x) for x in point])
    drawn = [box.split() for box in boxes(ad.draw(root))]
    counts = [int(b[b.index("nodes") + 1].replace(",", "")) if "nodes" in b else 1 for b in drawn]
    assert len(drawn) < 35 and sum(counts) == len(root.nodes())


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.svg", b"<svg"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.dot", b"digraph")],
)
def test_the_same_graph_saves_the_same_bytes(name, start, tmp_path):
    if name == "a.pdf" and sys.platform != "linux":
        pytest.skip("this platform's PDFs may record when they were made")
    contents = set()
    for pause in (0, name == "a.pdf"):  # A PDF could hold the time, to the second.
        time.sleep(pause)
        ad.draw(worked_example()[2]).save(tmp_path / name)
        contents.add((tmp_path / name).read_bytes())
    assert len(contents) == 1 and contents.pop().startswith(start)


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    picture, path = ad.draw(Value(1)), tmp_path / "old.png"
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        picture.save(tmp_path / "a.jpg")
    with pytest.raises(FileNotFoundError, match="create it"):
        picture.save(tmp_path / "no" / "a.svg")
    path.write_text("old")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OSError, match="needs Graphviz"):
        picture.save(path)
    assert path.read_text() == "old"
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        nn.History([1.0]).plot()


@pytest.fixture
def broken_pygraphviz(tmp_path, monkeypatch):
    """As on a slim Linux: the wheel lacks a system library, and there is no `dot`."""
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libX11.so.6: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pygraphviz", raising=False)
    monkeypatch.setenv("PATH", "")


def test_the_reason_that_pygraphviz_does_not_load_is_shown(broken_pygraphviz):
    with pytest.raises(OSError, match=r"libX11\.so\.6"):
        ad.draw(Value(1))._repr_svg_()


def test_with_no_renderer_a_value_shows_its_text(broken_pygraphviz):
    product = Value(2) * Value(3)
    assert product._repr_svg_() is None and "= 6" in product._repr_html_()


def test_a_network_is_drawn_by_weight_or_gradient_and_abridged():
    xor = nn.MLP.from_arrays([[[1, 1], [1, 1]], [[1, -2]]], [[0, -1], [0]])
    assert len(groups(nn.draw(xor), "edge")) == 6 and {"-2", "b -1"} < set(boxes(nn.draw(xor)))
    with pytest.raises(ValueError, match="backward"):
        nn.draw(xor, by="gradient")
    xor([3, 4]).backward()
    assert "-8" in boxes(nn.draw(xor, by="gradient"))
    assert "777 more" in boxes(nn.draw(nn.MLP(784, [3])))


def test_plots_take_and_return_axes():
    model, X, y = nn.MLP(2, [4, 3], rng=0), [[0, 1], [1, 0], [2, 2]], [0, 1, 2]
    first, second, third = matplotlib.figure.Figure().subplots(3)
    assert nn.History([3, 2], [4, 1]).plot(first) is first
    assert [list(line.get_ydata()) for line in first.lines] == [[3, 2], [4, 1]]
    flow = nn.gradient_flow(model, X, y, nn.cross_entropy)
    assert list(flow.plot(second).lines[0].get_ydata()) == list(flow.norms)
    assert nn.plot_decision_boundary(model, X, y, third) is third
    assert [text.get_text() for text in third.get_legend().texts] == ["0", "1", "2"]


def test_a_network_is_drawn_in_the_order_of_its_calls():
    layer = nn.Layer(2, 2, None)
    picture = nn.draw(nn.Sequential(layer, ad.tanh, layer, layer))
    assert len(groups(picture, "edge")) == 12 + 3 and "tanh" in boxes(picture)


def test_no_adjoints_show_from_another_graphs_sweep_and_focus_limits_edges():
    square = Value(2) * Value(2)
    (3 * square).backward()
    assert "adjoint" not in str(ad.table(square + 1))
    wide = ad.sum([square] * 10_000)
    assert len(groups(ad.draw(wide, focus=wide), "edge")) < 20


def test_long_edges_start_from_a_tag_when_there_are_many():
    def chain(rounds):
        x, v = Value(0.5, label="x"), Value(1.0)
        for _ in range(rounds):
            v = v * x + 1
        return ad.draw(v, max_nodes=200)

    assert chain(5).svg.count(">x</text>") == 1
    assert chain(70).svg.count(">x</text>") == 70 and chain(70).dot.count("->") == 3 * 70
