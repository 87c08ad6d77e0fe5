"""`flags`, `explain`, `diff`, `groups`, `schema` and `completion` on a Hydra project."""

import re
import subprocess
from pathlib import Path

import jsonschema
import pytest

from glowcfg.sources.comments import Comments

pytestmark = pytest.mark.usefixtures("project")


def by_key(rows):
    return {row["key"]: row for row in rows}


def test_the_flag_table(ask):
    rows = by_key(ask("flags", "experiment=big", "name=second"))
    fields = ("type", "default", "value", "origin", "doc")
    assert [rows["db.port"][it] for it in fields] == [
        *("int64", 2, 6000),
        *("experiment=big (conf/experiment/big.yaml:6)", "Where it listens."),
    ]
    assert [rows["name"][it] for it in fields] == [
        *("string", "first", "second"),
        *("command line name=second", "What the run is called."),
    ]
    assert (rows["url"]["value"], rows["url"]["written"]) == ("localhost:6000", "${db.host}:${db.port}")
    assert rows["server.tags"]["type"] == "list[string]" and rows["server.mounts.1.path"]["value"] == "/b"


def test_each_origins_line_holds_the_value(ask):
    for row in ask("flags", "experiment=big"):
        path, line = re.search(r"(conf/\S+\.yaml):(\d+)", row["origin"]).groups()
        value = str(row.get("written", row["value"])).replace("'", "")
        assert value in Path(path).read_text().splitlines()[int(line) - 1]


def test_changed_is_what_an_experiment_really_changes(ask):
    rows = by_key(ask("flags", "--changed", "experiment=big"))
    assert list(rows) == ["url", "db.port", "db.pool.size", "db.file"]  # `retries` is set to what it was
    assert (rows["db.file"]["origin"], rows["db.file"]["default"]) == ("removed", "data.db")
    assert ask("config", "--changed", "--group", "db", "experiment=big") == {
        "db": {"port": 6000, "pool": {"size": 4}}
    }


@pytest.mark.parametrize(
    ("text", "doc"),
    [
        ("# one\n# two\nkey: 1 # three\n", "one two three"),
        ("# @package _global_\n# -----\nkey: 1\n", ""),
        ("# of the file\n\nkey: 1\n", ""),
        ("key: 'a # b' # c\n", "c"),
        ("key: http://a#b\n", ""),
        ("before: |\n  # text\nkey: 1\n", ""),
        ("before: 1  # its own,\n           # and more\nkey: 1\n", ""),
        ("key: 1  # starts,\n        # and goes on\n", "starts, and goes on"),
        ("key: | # why\n  text\n", "why"),
        ("\ufeff# über\r\nkey: é # so\r\n", "über so"),
    ],
)
def test_a_doc_is_the_comment_above_or_beside(text, doc):
    line = next(number for number, it in enumerate(text.splitlines(), 1) if it.startswith("key"))
    assert Comments(text).doc_at(line) == doc


def test_explain_shows_each_source_and_what_brought_it_in(ask, tree):
    found = ask("explain", "db.port", "experiment=big", "db.port=7")
    assert [step["value"] for step in found["history"]] == [1, 5432, 6000, 7]
    assert found["history"][0]["origin"] == "db=postgres (conf/db/base.yaml:3)"
    assert found["history"][0]["chain"] == [
        "conf/config.yaml:3 (db: sqlite)",
        "conf/experiment/big.yaml:3 (override /db: postgres)",
        "conf/db/postgres.yaml:1 (base)",
    ]
    assert [it["key"] for it in found["read_by"]] == ["url"]
    assert "via conf/config.yaml:4 (db@replica: sqlite)" in tree("explain", "replica.host").out


def test_explain_shows_what_is_read(ask):
    found = ask("explain", "name", "name=${url}")
    assert {it["key"]: it["value"] for it in found["reads"]} == {
        "url": "localhost:2",
        "db.host": "localhost",
        "db.port": 2,
    }
    assert [it["key"] for it in found["read_by"]] == ["hydra.run.dir"]


def test_explain_takes_a_subtree(ask):
    found = ask("explain", "db", "db.host=far")
    assert found["value"] == found["history"][-1]["value"] == {"host": "far", "port": 2, "file": "data.db"}
    assert len(found["history"]) == 3 and not found["doc"]
    assert by_key(found["leaves"])["db.file"]["origin"] == "db=sqlite (conf/db/sqlite.yaml:3)"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["db.prot"], "Did you mean db.port?"),
        (["max_workers"], "Did you mean server.max_workers?"),
        (["db.port", "~db.port"], "command line ~db.port removed it"),
        (["experiment"], "no key, but a group"),
    ],
)
def test_explain_says_why_there_is_no_key(tree, arguments, words):
    assert words in tree("explain", *arguments).err


def differences(rows):
    return {row["key"]: (row["a"], row["b"]) for row in rows}


def test_diff_compares_overrides_by_meaning(ask, tree):
    assert tree("diff", "db=postgres db.port=6000", "experiment=big").status == 0
    assert tree("diff", "+copy=${db.pool}", "+copy={size:4}", "db=postgres").status == 0
    assert tree("diff", "", "retries=4").status == 1
    found = differences(ask("diff", "name=a '+words=b c'", "db.host=far ~retries"))
    assert found == {
        "name": ("a", "first"),
        "retries": (3, None),
        "url": ("localhost:2", "far:2"),
        "db.host": ("localhost", "far"),
        "words": ("b c", None),
    }
    assert "It was given 1" in tree("diff", "name=a").err
    assert "'outputs/x' is no override, run folder or record" in tree("diff", "outputs/x", "").err


def test_diff_compares_run_folders(ask, tree, run, tmp_path):
    stamps = ["+when=${now:%Y}", "+where=${hydra:runtime.cwd}"]
    for name, overrides in (("runs/0", []), ("runs/retries=4", ["retries=4"])):
        (tmp_path / name / ".hydra").mkdir(parents=True)
        (tmp_path / name / ".hydra/config.yaml").write_text(tree("config", *stamps, *overrides).out)
        (tmp_path / name / ".hydra/overrides.yaml").write_text(str(overrides))
    [row] = ask("diff", "runs/0", "runs/retries=4")
    assert (row["key"], row["a"], row["b"], row["a_origin"]) == (
        "retries",
        3,
        4,
        "runs/0/.hydra/config.yaml:2",
    )
    assert run("diff", "runs/0", "runs/retries=4", "--format", "json").json == [row]
    assert tree("diff", "runs/0", " ".join(stamps)).status == 0
    assert "such as runs/0" in tree("diff", "runs", "").err


def test_groups(ask):
    groups = {it["name"]: it for it in ask("groups", "experiment=big")}
    assert [it["name"] for it in groups["db"]["options"]] == ["base", "postgres", "sqlite"]
    assert groups["db"]["chosen"] == {"db": "postgres", "db@replica": "sqlite"}


def test_the_schema_takes_the_tree_and_finds_a_wrong_type(ask):
    schema = ask("schema")
    jsonschema.validate(ask("config", "experiment=big"), schema)
    assert schema["properties"]["retries"]["description"] == "before giving up"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"db": {"port": "high"}}, schema)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("db@replica=p", "postgres"), ("server.max", "server.max_workers="), ("explain db.p", "db.port")],
)
def test_completion(tree, typed, offered):
    line = f"glowcfg --tree conf {typed}"
    call = f"COMP_LINE='{line}' COMP_POINT={len(line)} COMP_WORDBREAKS==; _glowcfg_complete; echo $COMPREPLY"
    done = subprocess.run(
        ["bash"], input=tree("completion", "bash").out + call, capture_output=True, text=True
    )
    assert done.stdout.strip() == offered


def test_the_page_keeps_text_as_text_and_spares_other_files(tree, tmp_path):
    assert tree("flags", "--html", "page.html", "name='<script>x</script>'").status == 0
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;x" in page and "conf/db/sqlite.yaml:2" in page and "Where it listens." in page
    assert tree("flags", "--html", "page.html").status == 0
    assert tree("flags", "--html", "conf/db/postgres.yaml").status == 2


@pytest.mark.browser
def test_the_page_can_be_searched(tree, tmp_path, browser):
    tree("flags", "--html", "page.html", "experiment=big")
    browser.get((tmp_path / "page.html").as_uri())

    def keys():
        cells = browser.find_elements("css selector", ".setting td:first-child code")
        return [cell.text for cell in cells if cell.is_displayed()]

    browser.find_element("id", "search").send_keys("LISTENS")
    assert keys() == ["db.port", "replica.port"]
    browser.find_element("id", "changed").click()
    assert keys() == ["db.port"]


def test_a_side_of_diff_may_have_its_own_primary_config_and_folder(ask, write, tmp_path):
    write({"config": "a: 1\n", "other": "a: 2\n"})
    (tmp_path / "more/db").mkdir(parents=True)
    (tmp_path / "more/db/far.yaml").write_text("port: 7\n")
    rows = ask("diff", "--config-name other", "a=3 --config-dir more +db=far")
    assert [(row["key"], row["a"], row["b"]) for row in rows] == [("a", 2, 3), ("db.port", None, 7)]
