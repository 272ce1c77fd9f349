"""Pictures of graphs show the structure, and keep the user's text as text."""

import html.parser
import itertools
import re

import numpy as np

import branchwise as bw

HOSTILE = '<script>alert("$x$ &amp; \\N")</script>'


def settle(x, want_trail):
    trail = [x]
    while x.max() > 1:  # </div><img src=x onerror="alert(1)"> \l
        x = x / 2 if x[0] > 0 else x / 3
        trail.append(x)
    return x, np.stack(trail) if want_trail else None


class Page(html.parser.HTMLParser):
    """The text of a page, and the classes of the boxes around each piece."""

    def __init__(self, source):
        super().__init__()
        self.open, self.tags, self.pieces = [], [], []
        self.feed(source)
        assert self.open == []
        self.text = "".join(text for text, _ in self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag != "br":
            self.open.append((tag, dict(attributes).get("class", "")))

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def handle_data(self, text):
        self.pieces.append((text, " ".join(style for _, style in self.open).split()))


def graph():
    return bw.function(settle).trace(bw.TensorSpec((None,), "float32", HOSTILE), np.True_)


def test_html_nests_boxes_and_marks_padding():
    page = Page(graph()._repr_html_())
    around = {text: styles for text, styles in page.pieces}
    assert [style for style in around["divide"] if style in ("while", "cond")] == ["while", "cond"]
    assert "padded" in around["result[1]"]
    assert "float32[?]" in page.text
    assert "x = x / 2 if x[0] > 0 else x / 3  # test_display.py:" in page.text


def test_values_have_the_names_of_the_users_variables():
    def decay(state, rate):
        steps = 0
        while state.sum() > 1:
            loss = np.tanh(state * rate)
            state = state - loss * loss
            steps += 1
        return state, steps

    traced = bw.function(decay).trace(np.ones(3), np.float64(2))
    text = Page(traced._repr_html_()).text
    assert "loss: float64[3] = tanh(multiply(state₂, rate))" in text
    assert "state₃: float64[3] = subtract(state₂, multiply(loss, loss))" in text
    assert "steps₂: int64 = py_add(steps, 1)" in text
    assert "loss: float64[3]" in traced.to_dot()


def test_lists_tests_and_indices_read_as_in_the_source():
    text = Page(graph()._repr_html_()).text
    assert re.search(r"trail₃: list of float32\[\?\] = list_append\(trail₂, x", text)
    assert "= while(test, " in text

    def shift(x, i):
        x[1:, i] = x[:-1, ::2, None].astype(np.float32).sum()

    text = Page(bw.function(shift).trace(np.ones((3, 4)), np.int64(0))._repr_html_()).text
    assert "cast(index(x₂[:-1, ::2, None]), float32)" in text.replace("load(x)", "x₂")
    assert re.search(r"= store\(x.?\[1:, i\], ", text)


def test_html_escapes_names_and_source():
    page = Page(graph()._repr_html_())
    assert HOSTILE in page.text
    assert "<img src=x" in page.text
    assert not {"script", "img"} & {tag for tag, _ in page.tags}


def test_a_large_graph_is_folded_and_bounded():
    def deep(x):
        for _ in itertools.groupby(range(5000)):  # It cannot be rolled.
            x = np.sin(x) + 1
        return x

    source = bw.function(deep).trace(np.ones(2))._repr_html_()
    page = Page(source)
    assert not any(tag == "details" and "open" in attributes for tag, attributes in page.tags)
    assert re.search(r"7,0\d\d more ops", page.text)
    assert len(source) < 500_000


def test_dot_has_clusters_and_quotes_its_labels():
    dot = graph().to_dot()
    structure = re.sub(r'"(?:[^"\\]|\\.)*"', '""', dot)
    assert structure.count("subgraph cluster_") == 5
    assert structure.count("{") == structure.count("}")
    assert "script" not in structure and "img" not in structure
    assert '\\"$x$ &amp;amp; \\\\N\\"' in dot
    assert "result[1] is padded" in dot


def test_a_model_shows_its_layers_built_or_not():
    model = bw.Sequential([bw.layers.Dense(4, name=HOSTILE), bw.layers.Dense(2)])
    assert "unbuilt" in Page(model._repr_html_()).text
    model.predict(np.ones((1, 3)))
    page = Page(model._repr_html_())
    assert HOSTILE in page.text
    assert "Total: 26 parameters" in page.text


def test_a_dataset_shows_its_count_without_reading_anything():
    numbers = bw.data.Dataset.range(1200).map(lambda i: 1 / 0)
    assert "1,200 elements" in Page(numbers._repr_html_()).text
    assert "infinitely many" in repr(numbers.repeat())
    assert "`filter`" in Page(numbers.filter(bool)._repr_html_()).text


def test_a_history_draws_one_chart_for_each_metric():
    history = bw.callbacks.History()
    assert "nothing was recorded" in Page(history._repr_html_()).text
    for epoch, loss in enumerate([3.0, float("nan"), 1.0]):
        history.on_epoch_end(epoch, {"loss": loss, HOSTILE: 0.5, "val_loss": 2.0})
    page = Page(history._repr_html_())
    curves = [attributes["points"] for tag, attributes in page.tags if tag == "polyline"]
    assert curves[:2] == ["56.0,42.0 330.0,168.0", "56.0,105.0 193.0,105.0 330.0,105.0"]
    assert [tag for tag, _ in page.tags].count("svg") == 2
    assert HOSTILE in page.text
