"""Small trees and ordinary input that must mean what they do to Hydra, absl or Paddle, or else be refused."""

import json
import traceback
import tracemalloc
from pathlib import Path

import jsonschema
import pytest
import yaml

import glowcfg
from glowcfg import Application, Config, Group, flag
from tests.cli.support import run
from tests.composition.support import glow, refusal, values_of, write

__all__ = ["run"]

SECRET = "hunter2"


class Named(Group):
    name: str = "none"


class Server(Named):
    db: Named


class Database(Group):
    host: str = "a"
    url: str = ""
    password: str = flag("", "A secret.", secret=True)


class Service(Config):
    server: Server
    db: Database
    actor: Named
    task: Named
    task_name: str = "train"
    lr: float = 0.1
    solver: str = "a"
    tags: tuple[str, ...] = ()
    sizes: tuple[int, ...] = (1, 2)
    maybe: tuple[str, ...] | None = ()
    text: str = ""
    port: int = 80
    debug: bool = False
    dry_run: bool = True
    home: Path = Path("home")


def service(files=None):
    Path("conf").mkdir(exist_ok=True)
    for name, text in (files or {}).items():
        write(f"conf/{name}.yaml", text)
    return Application(Service, conf=Path("conf").absolute(), name="service")


def compose(*settings, files=None, **environ):
    return service(files).compose(settings, environ=environ)


def test_a_nested_option_lands_in_its_own_package():
    files = {
        "config": "defaults: [{server: apache}]",
        "server/apache": "{defaults: [_self_, {db: mysql}], name: apache}",
        "server/db/mysql": "name: mysql",
    }
    assert compose(files=files).changed() == {"server.name": "apache", "server.db.name": "mysql"}


def test_a_group_of_ones_own_has_its_own_package():
    files = {"config": "defaults: [{optimizer: adam}]", "optimizer/adam": "lr: 0.5"}
    message = refusal(compose, files=files)
    assert "adam.yaml" in message
    assert "# @package _global_" in message
    assert compose(files={"optimizer/adam": "# @package _global_\nlr: 0.5"}).lr == 0.5


@pytest.mark.filterwarnings("ignore::glowcfg.SettingsWarning")
@pytest.mark.parametrize("entries", ["base, F, _self_", "base, _self_, F", "_self_, base, F"])
@pytest.mark.parametrize("choice", [["--config-dir=conf", "-cn", "main"], ["--config=conf/main.yaml"]])
def test_later_entries_win(entries, choice):
    write("conf/base.yaml", "fp16: {convert_to_fp16: false}")
    write("conf/main.yaml", f"defaults: [{entries.replace('F', '{fp16: clip}')}]")
    assert glow(*choice).fp16.convert_to_fp16
    write("conf/main.yaml", "defaults: [{fp16: clip}, base]")
    assert not glow(*choice).fp16.convert_to_fp16


def test_a_name_that_is_both_a_folder_and_a_flag_chooses_the_option():
    files = {"solver/b": "# @package _global_\nsolver: bee\nlr: 2"}
    assert compose("solver=b", files=files).changed() == {"lr": 2, "solver": "bee"}
    assert compose("--solver=b").solver == "b"


def test_two_additions_to_one_group_both_apply():
    both = glow("+preset=serving", "+preset=nnpi_fp16")
    assert both == glow("preset=[serving,nnpi_fp16]") != glow("preset=nnpi_fp16")
    assert (
        glow("debug=graphs", "+debug=traces").changed()
        == glow("debug=graphs").changed() | glow("debug=traces").changed()
    )


def test_removing_an_option_that_is_not_chosen_is_refused():
    files = {"config": "defaults: [{db: a}]", "db/a": "host: x", "db/b": "host: y"}
    assert "its option is a" in refusal(compose, "~db=b", files=files)
    assert not compose("~db=a").changed()


@pytest.mark.parametrize(
    ("text", "value"),
    [("[red, blue]", ("red", "blue")), ("null", None), ("[]", ()), ("['a,b', \"1.10\"]", ("a,b", "1.10"))],
)
def test_oc_decode_reads_lists_null_and_quotes(text, value):
    assert compose("maybe=${oc.decode:${oc.env:TAGS}}", TAGS=text).maybe == value


@pytest.mark.parametrize(
    ("settings", "key", "value"),
    [
        (["tags=[a,b]", "text=${oc.select:tags.1,none}"], "text", "b"),
        (["tags=[a]", "text=${oc.select:tags.1,none}"], "text", "none"),
        (["--tags=[red,blue]"], "tags", ("red", "blue")),
        (['--tags=["c","d"]'], "tags", ("c", "d")),
        (['--tags="a,b",c'], "tags", ("a,b", "c")),
        ([r"tags=[a\,b,c]"], "tags", ("a,b", "c")),
        (["debug=true", "text=run_${debug}"], "text", "run_True"),
        (["--text=\t"], "text", "\t"),
        (["sizes.0=9"], "sizes", (9, 2)),
        (["sizes[0]=9"], "sizes", (9, 2)),
        (["port=${sizes.1}"], "port", 2),
        (["tags=a,b", "text=${tags[1]}"], "text", "b"),
        (["task.name=x", "actor=${task}"], "actor.name", "x"),
        (["--no-dry-run"], "dry_run", False),
        (["home=~/x"], "home", Path.home() / "x"),
        (["task_name=a", "task.name=b"], "task_name", "a"),
        (["task_name=a", "--task.name=b"], "task.name", "b"),
    ],
)
def test_what_a_setting_means(settings, key, value):
    assert compose(*settings)[key] == value


def test_only_the_ambiguous_name_is_refused():
    assert "task.name or task_name" in refusal(compose, "--task_name=a")
    assert "task.name or task_name" in refusal(compose, FLAGS_task_name="a")


def test_a_whole_group_takes_no_key_that_it_lacks():
    assert "actor cannot take db: it has no flag host" in refusal(compose, "actor=${db}")


@pytest.mark.parametrize("argument", ["tags+=a", "db.host:x", "port = 4", "--debug false"])
def test_what_is_nearly_a_setting_is_no_positional_argument(run, argument):
    main = service().main(lambda settings, *files: print(*files))
    status, _, error = run(*(argument.split() if argument.startswith("-") else [argument]), program=main)
    assert status == 2
    assert ("--debug=false" if argument.startswith("-") else "=VALUE") in error
    assert run("--", argument, program=main).out == f"{argument}\n"


def test_a_stray_line_does_not_hide_the_rest_of_a_flagfile():
    assert "a.flags:2: " in refusal(compose, "--flagfile", write("a.flags", "--port=2\ninput.txt\n--text=x"))


def test_a_variable_chooses_an_option_or_a_preset():
    files = {"db/prod": "host: p", "db/test": "host: t", "preset/prod": "port: 443", "server/db/x": "name: x"}
    config = compose(files=files, FLAGS_preset="prod", FLAGS_db="prod", FLAGS_server_db="x")
    assert config.changed() == {"server.db.name": "x", "db.host": "p", "port": 443}
    assert compose("db=test", FLAGS_db="prod").db.host == "t"
    assert "environment FLAGS_db: db has no option 'prdo'" in refusal(compose, FLAGS_db="prdo")


def test_a_variation_interpolates_again():
    config = compose("db.url=x://${db.host}/${oc.env:NAME}", NAME="n")
    assert config.replace({"db.host": "b"}).db.url == "x://b/n"


def test_a_json_export_keeps_text_as_text(run):
    exported = run("config", "--format=json", "--text=${oc.env:TOKEN}", program=service().parse).out
    assert compose("--config", write("a.json", exported), TOKEN=SECRET).text == "${oc.env:TOKEN}"


def test_a_defaults_list_reads_the_environment_that_was_given(monkeypatch):
    monkeypatch.setenv("SITE", "c")
    files = {"config": "defaults:\n  - db: ${oc.env:SITE,a}", **{f"db/{it}": f"url: {it}" for it in "abc"}}
    assert (compose(files=files, SITE="b").db.url, compose().db.url) == ("b", "a")


@pytest.mark.parametrize(
    "settings",
    [
        ["db={password:S,hots:a}"],
        ["db.password:S"],
        ["--db_password S"],
        ["--port", "--db_password=S"],
        ["--flagfile=a"],
    ],
)
def test_an_error_shows_no_secret(settings):
    write("a", f"--port=1 --db_password={SECRET}")
    assert SECRET not in refusal(compose, *(it.replace("S", SECRET) for it in settings))


def test_changed_and_history_mask_a_secret():
    config = compose(f"db.password=old{SECRET}", f"db={{password:{SECRET}}}")
    assert SECRET not in repr((config.changed(), config.history("db.password"), config.history("db")))
    assert "masked" in refusal(config.replace, config.changed())


def test_a_secrets_variable_is_as_secret_as_its_flag():
    assert "secret db.password" in refusal(
        compose, "text=${oc.env:FLAGS_db_password}", FLAGS_db_password=SECRET
    )


def test_a_validators_exception_shows_no_secret():
    application = Application()
    application.define("key", "a", "A secret.", secret=True, validate=lambda key: {"a": True}[key])
    with pytest.raises(glowcfg.SettingsError, match="KeyError") as caught:
        application.compose([f"key={SECRET}"])
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("content", "changed"),
    [
        ("text: |\n  a\n  b\n", {"text": "a\nb\n"}),
        ("text: >\n  a\n  b\n", {"text": "a b\n"}),
        ("port:\t81\t\ntext: a\t\n", {"text": "a", "port": 81}),
        ("_base: &b {name: x}\nx-port: &p 81\ntask: *b\nport: *p", {"task.name": "x", "port": 81}),
        ("defaults: [{db@db: a}]", {"db.host": "x"}),
        ("defaults: [{optim@actor: adam}]", {"actor.name": "base"}),
        ("defaults: [{db: a}, _self_]\ndb: ???", {"db.host": "x"}),
        ("defaults: [_self_, {db: a}]\ndb: ???", {"db.host": "x"}),
    ],
)
def test_ordinary_files(content, changed):
    files = {
        "config": content,
        "db/a": "host: x",
        "optim/adam": "defaults: [base]",
        "optim/base": "name: base",
    }
    assert compose(files=files).changed() == changed


def test_control_characters_are_escaped_when_shown(run):
    for command in (["flags"], ["config"], ["explain", "text"]):
        assert "\x1b" not in run(*command, "--text=\x1b[2J", program=service().parse).out


def test_a_file_of_several_megabytes_loads():
    names = "".join(f"  - scene_with_a_long_name_{number:040}\n" for number in range(36_000))
    assert len(compose("--config", write("a.yaml", f"tags:\n{names}".encode())).tags) == 36_000


def test_validate_says_why_one_group_cannot_stand_for_another(run):
    assert "fp32 cannot take fp16" in run("validate", write("a.yaml", "fp32: ${fp16}")).err


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("cpu: {threads: '???'}", True),
        ("cpu.threads: 2", True),
        ("", True),
        ("clip_to_fp16: true", True),
        ("fp16: clip", True),
        ("fp16: nope", False),
        ("cpu: {treads: 2}", False),
        ("cpu.threads: many", False),
        ("{clip_to_fp16: true, threads: 2}", False),
    ],
)
def test_the_schema_takes_what_composing_takes(run, text, is_valid):
    assert (
        jsonschema.Draft7Validator(json.loads(run("schema").out)).is_valid(yaml.safe_load(text)) == is_valid
    )


def test_set_flags_keeps_no_more_however_often_it_is_called():
    application = service()
    application.parse([])

    def growth():
        before = tracemalloc.get_traced_memory()[0]
        for number in range(300):
            application.set_flags({"port": number})
            application.set_flags({"port": number, "sizes.0": number})
        return tracemalloc.get_traced_memory()[0] - before

    tracemalloc.start()
    try:
        assert min(growth(), growth()) < 10_000
    finally:
        tracemalloc.stop()
    assert values_of(application.current(), "port") == [80, 299]


def test_the_top_level_functions_act_on_a_programs_own_flags_before_it_parses(fresh_process):
    port = glowcfg.define("port", 80, "A port.")
    assert list(glowcfg.exported_flags()) == ["port"]
    assert glowcfg.compose(["port=81"]).to_dict() == {"port": 81}
    assert glowcfg.compose(["fp16=clip"]).fp16.clip_to_fp16
    assert "Did you mean port?" in refusal(glowcfg.compose, ["prot=81"])
    assert "Did you mean clip?" in refusal(glowcfg.compose, ["fp16=clipp"])
    assert glowcfg.compose(["lr=1"], kind=Service).lr == 1
    glowcfg.parse(arguments=[])
    with glowcfg.override({"port": 1}):
        assert port.value == 1
    glowcfg.set_flags({"port": port.value + 2})
    assert port.value == 82
