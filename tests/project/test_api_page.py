"""Every public name has a docstring, and the page that lists them is current."""

import inspect
import pathlib
import runpy
import types

tool = types.SimpleNamespace(
    **runpy.run_path(str(pathlib.Path(__file__).parents[2] / "tools" / "api_page.py"))
)


def public_objects():
    for path, module in tool.exports():
        yield path, module
        for name, value in tool.contents(module).items():
            if not tool.is_constant(value):
                yield f"{path}.{name}", value
            if inspect.isclass(value) and not issubclass(value, Exception):
                yield from ((f"{path}.{name}.{key}", item) for key, item in tool.members(value).items())


def test_every_public_name_has_a_docstring():
    objects = dict(public_objects())
    kinds = {"bw.set_num_threads", "bw.Graph.deferred_errors", "bw.layers.GRU.call", "bw.data.glue.read"}
    assert kinds <= set(objects)
    assert [name for name, value in objects.items() if not tool.summary(value)] == []


def test_the_api_page_is_current():
    assert tool.PAGE.read_text() == tool.render(), "run `python tools/api_page.py`"
