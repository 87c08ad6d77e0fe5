import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from cffi import FFI

import glowcfg
from glowcfg import Application
from glowcfg.composition.config import snapshot_of
from glowcfg.output.c_header import header
from tests.composition.support import Sample, refusal, write

STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fPIC", "-fvisibility=hidden"]
READS = {
    "bool on": "FLAGS_numbers_on",
    "int32_t i32": "FLAGS_numbers_i32",
    "uint32_t u32": "FLAGS_numbers_u32",
    "int64_t i64": "FLAGS_numbers_i64",
    "uint64_t u64": "FLAGS_numbers_u64",
    "double ratio": "FLAGS_numbers_ratio",
    "int64_t limit": "FLAGS_numbers_limit ? *FLAGS_numbers_limit : -1",
    "int64_t last_size": "FLAGS_numbers_sizes->items[FLAGS_numbers_sizes->count - 1]",
    "bool is_blue": "FLAGS_words_colour == FLAGS_words_colour_DARK_BLUE",
    "const char *text": "FLAGS_words_text",
    "const char *tag": "FLAGS_words_tag->items[0]",
    "const char *note": "FLAGS_words_note",
}


def source(application, name, reads):
    write(f"{name}.h", header(list(snapshot_of(application.compose()).registry.flags.values())).encode())
    exported = '__attribute__((visibility("default")))'
    functions = [f"{exported} {function}(void) {{ return {value}; }}" for function, value in reads.items()]
    return write(f"{name}.c", "\n".join([f'#include "{name}.h"', *functions, ""]))


def build(*sources):
    subprocess.run(["cc", "-std=c11", "-shared", *STRICT, *sources, "-o", "lib.so"], check=True)


def declared(reads):
    ffi = FFI()
    ffi.cdef("".join(f"{function}(void);" for function in reads))
    return ffi


def read_all(ffi, library):
    values = [getattr(library, function.split()[-1].lstrip("*"))() for function in READS]
    return [(ffi.string(it).decode() if it else None) if isinstance(it, ffi.CData) else it for it in values]


@pytest.fixture
def loaded():
    application, ffi, reads = Application(Sample), declared(READS), list(READS.items())
    build(source(application, "a", dict(reads[:5])), source(application, "b", dict(reads[5:])))
    application.parse(["numbers.i32=-5"])
    return application, ffi, application.load_library(ffi, "lib.so")


def test_c_reads_every_type_and_sees_later_changes(loaded):
    application, ffi, library = loaded
    assert read_all(ffi, library) == [False, -5, 2, 3, 4, 0.5, 7, 2, False, "plain", "base", "note"]
    numbers = {"on": True, "i32": 9, "u32": 2**32 - 1, "i64": -(2**63), "u64": 2**64 - 1, "ratio": -0.1}
    words = {"colour": "dark_blue", "text": "图", "tag": "x,y", "note": None}
    application.set_flags(
        {f"numbers.{name}": value for name, value in {**numbers, "limit": None, "sizes": "4,5,6"}.items()}
        | {f"words.{name}": value for name, value in words.items()}
    )
    assert read_all(ffi, library) == [*numbers.values(), -1, 6, True, "图", "x", None]
    refusal(application.set_flags, {"numbers.i32": 1, "numbers.u32": -1})
    assert library.i32() == 9
    assert "Use set_flags()" in refusal(application.override({"numbers.i32": 1}).__enter__)


def test_strings_stay_valid_while_another_thread_changes_them(loaded):
    application, ffi, library = loaded
    texts = [f"text {number}" for number in range(300)]
    writer = threading.Thread(target=lambda: [application.set_flags({"words.text": it}) for it in texts])
    held = {library.text(): "plain"}
    writer.start()
    while writer.is_alive():
        pointer = library.text()
        held.setdefault(pointer, ffi.string(pointer).decode())
    assert {pointer: ffi.string(pointer).decode() for pointer in held} == held
    assert set(held.values()) <= {"plain", *texts}
    assert ffi.string(library.text()).decode() == texts[-1]


def test_a_library_follows_one_application(loaded):
    application, ffi, _ = loaded
    assert application.load_library(ffi, Path("lib.so")).i32() == -5
    other = Application(Sample)
    other.parse([])
    assert "another application" in refusal(other.load_library, ffi, "lib.so")


def with_flag(name, default, doc="A flag.", **options):
    application = Application()
    application.define(name, default, doc, **options)
    application.parse([])
    return application


READ_RATE = {"int64_t rate": "FLAGS_rate"}


def test_a_stale_header_is_refused_and_a_rebuilt_library_then_loads():
    build(source(with_flag("rate", 1), "a", READ_RATE))
    for changed in (with_flag("pace", 1), with_flag("rate", 1, type=glowcfg.Int32), with_flag("rate", 2)):
        message = refusal(changed.load_library, declared(READ_RATE), "lib.so")
        assert "no longer matches the flags: rate" in message
    build(source(changed, "a", READ_RATE))
    assert with_flag("rate", 2, "Another doc.").load_library(declared(READ_RATE), "lib.so").rate() == 2


def test_one_stale_file_among_a_librarys_is_noticed():
    fresh = with_flag("rate", 1)
    build(source(fresh, "a", READ_RATE), source(with_flag("rate", 1.5), "b", {"double old": "FLAGS_rate"}))
    assert "different headers" in refusal(fresh.load_library, declared(READ_RATE), "lib.so")


def test_a_library_without_the_header_or_a_missing_one_is_refused():
    build(write("a.c", "int nothing;\n"))
    assert "c-header" in refusal(with_flag("rate", 1).load_library, FFI(), "lib.so")
    with pytest.raises(glowcfg.Error, match="cannot load absent"):
        with_flag("rate", 1).load_library(FFI(), "absent.so")


def test_defaults_and_docs_stay_text_and_secrets_stay_out():
    text = '"; ??/ \\ é1 $x'
    application = with_flag("text", text, "*/ #error /* \\")
    application.define("key", "hunter2", "A secret.", secret=True)
    application.define("least", -(2**63), "The least.")
    application.define("far", float("-inf"), "Far off.")
    reads = {"const char *text": "FLAGS_text", "int64_t least": "FLAGS_least", "double far": "FLAGS_far"}
    build(source(application, "a", reads))
    ffi = declared(reads)
    library = ffi.dlopen(str(Path("lib.so").absolute()))
    assert (ffi.string(library.text()).decode(), library.least(), library.far()) == (
        text,
        -(2**63),
        float("-inf"),
    )
    assert "hunter2" not in Path("a.h").read_text("utf-8")


def test_a_read_is_one_instruction():
    name = source(with_flag("rate", 1), "a", READ_RATE)
    listing = subprocess.run(
        ["cc", *STRICT, "-S", "-o", "-", name], check=True, capture_output=True, text=True
    )
    body = listing.stdout.partition("\nrate:\n")[2].partition("\tret")[0]
    instructions = [
        line for line in body.splitlines() if line[:1] == "\t" and not line.startswith(("\t.", "\tend"))
    ]
    assert "glowcfg_flags" in body
    assert len(instructions) == (1 if "%rip" in body else 2)  # other processors form the address first


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_header_is_also_cplusplus():
    subprocess.run(
        ["c++", "-x", "c++", "-std=c++11", *STRICT, "-c", source(Application(Sample), "a", READS)], check=True
    )
