"""The table of a sweep: its marks, and its forms."""

import csv
import io
import random
from pathlib import Path

from glowcfg.engine.tools.experiments.model_table import model_table
from glowcfg.experiments.sweeping.page import write_sweep_page
from glowcfg.experiments.sweeping.results import PointResult, lost_result


def table(*results, settings=None):
    def whole(latency_ms=1.0, error=0.0, memory_bytes=1, **fields):
        metrics = {"latency_ms": latency_ms, "error": error, "memory_bytes": memory_bytes}
        return PointResult(**vars(lost_result(None)) | {"ok": True, "metrics": metrics} | fields)

    settings = settings or [{"n": n} for n in range(len(results))]
    return model_table("model", settings, Path("out"), [whole(**result) for result in results])


def test_the_best_trade_offs_are_those_that_no_point_beats():
    chance = random.Random(0)
    for _ in range(200):
        costs = [tuple(chance.randint(0, 3) for _ in range(3)) for _ in range(chance.randint(1, 12))]
        rows = table(*({"latency_ms": a, "error": b, "memory_bytes": c} for a, b, c in costs)).rows
        beaten = [any(it != own and all(map(int.__le__, it, own)) for it in costs) for own in costs]
        assert [not row.best for row in rows] == beaten


def test_a_failed_point_is_never_best_and_beats_no_other():
    rows = table({"ok": False, "reason": "wrong", "latency_ms": 0.1}, {}).rows
    assert [row.best for row in rows] == [False, True]


def test_cores_are_shared_only_at_the_same_time_on_the_same_machine():
    def ran(started, ended, host="a", cores=(0, 1)):
        return {"started": started, "ended": ended, "host": host, "cores": list(cores)}

    apart = table(ran(1, 2), ran(2, 3), ran(1, 3, host="b"), ran(1, 3, cores=[2]))
    assert not apart.has_shared_cores
    rows = table(ran(1, 9), ran(2, 3), ran(5, 6, cores=[1, 2]), ran(10, 11)).rows
    assert [row.shared_cores for row in rows] == [True, True, True, False]


def test_text_in_csv_stays_text():
    texts = ["=1+1", "+a", "-b", " @c", 'd,"e"', "f\r\n=g"]
    sweep = table(*({"reason": text} for text in texts), settings=[{"ok": text, "n": -1} for text in texts])
    rows = list(csv.DictReader(io.StringIO(sweep.to_csv())))
    expected = ["'=1+1", "'+a", "'-b", "' @c", 'd,"e"', "f\\r\\n=g"]
    assert [row["settings.ok"] for row in rows] == [row["reason"] for row in rows] == expected
    assert (rows[0]["n"], rows[0]["ok"]) == ("-1", "true")


def test_the_page_has_a_chart_and_keeps_text_as_text(tmp_path):
    results = {"error": 0.1}, {"error": 0.2, "latency_ms": 2}, {"ok": False, "reason": "<img src=x>"}
    write_sweep_page(table(*results, settings=[{"name": "<script>"}] * 3), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<circle") == 2
    assert "&lt;script&gt;" in page and "&lt;img" in page
    assert "<script" not in page and "<img" not in page
