import re
from html.parser import HTMLParser

import pytest

import glowcfg
from glowcfg.composition.config import snapshot_of
from glowcfg.engine.memory import usable_memory
from glowcfg.output.pages.charts import Point, scatter
from glowcfg.phrases import size
from tests.workflows.models import LARGE, renamed, rms

HOSTILE = "<script>document.title = 'ran'</script>"
SETTINGS = ["fp16=clip", "nnpi.num_parallel_chunks=4", 'debug.dump_graph_path="><img src=x>']


@pytest.fixture(scope="module")
def page():
    made = renamed(rms(), square=HOSTILE, mean="</title></svg><img src=x onerror=alert(1)>")
    made.graph.name = "<b>model"
    return glowcfg.html_report(made, glowcfg.compose(SETTINGS), inputs=LARGE)


def test_users_text_makes_no_element_and_nothing_is_linked(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    names = [tag for tag, _ in tags]
    assert names.count("script") == 1 and not {"img", "b"} & set(names)
    assert [each.get("href") or each["src"] for _, each in tags if {"href", "src"} & each.keys()] == [
        "data:,"
    ]
    assert not re.search(r"https?:|url\(|@import", page)
    assert "&lt;script&gt;document.title" in page


def test_it_has_every_part(page):
    for part in (
        "Error by node",
        "Time by node",
        "FuseElementwise",
        f"of {size(usable_memory())}",
        "it is for NNPI devices",
    ):
        assert part in page
    assert page.count("<tr data-name") == len(snapshot_of(glowcfg.GlowConfig()).registry.flags)
    assert re.search(r"fp16=clip \(.*?clip.yaml:\d\)</td>\s*<td>converted \d nodes", page)


@pytest.mark.parametrize("levels", [[], [0], [1e-30, 5, float("inf")], [3, 3], [float("nan")]], ids=str)
@pytest.mark.parametrize("log", [False, True])
def test_every_point_lies_within_its_chart(levels, log):
    chart = scatter([Point(x, y, "") for x, y in enumerate(levels)], "x", "y", log)
    assert 2 <= len(chart.y.ticks) <= 8
    for point in chart.points:
        assert 0 < chart.x.place(point.x) < chart.width and 0 < chart.y.place(point.y) < chart.height


@pytest.mark.browser
def test_in_chromium(page, browser, tmp_path):
    def select(selector):
        return browser.find_elements("css selector", selector)

    def shown():
        return [each.text for each in select("#flags tbody tr:not([hidden]) code")]

    (tmp_path / "page.html").write_text(page, "utf-8")
    browser.set_window_size(1100, 900)
    browser.get((tmp_path / "page.html").as_uri())
    assert browser.title == "<b>model" and select("#first-bad-node")[0].text == HOSTILE
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert len(select("#errors circle")) == 4 and len(select("#errors circle.marked")) == 1
    assert max(each.size["width"] for each in select("#times rect")) > 100

    select("#changed-only")[0].click()
    assert shown() == [
        "fp16.convert_to_fp16",
        "fp16.clip_to_fp16",
        "debug.dump_graph_path",
        "nnpi.num_parallel_chunks",
    ]
    select("#changed-only")[0].click()
    select("#search")[0].send_keys("GLOW_sink tanh")
    assert shown() == ["generic.sink_tanh_below_concat"]
    assert browser.get_log("browser") == []
