"""Chrome traces, with a track for each device and for each thread that drives requests."""

import json
import threading
import time
from collections.abc import Sequence
from itertools import count
from typing import Any

from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.engine.runtime.hosting.devices import MAX_DEVICES, Device
from glowcfg.phrases import counted

_DUMP_DEBUG_TRACES = flag_key("debug.dump_debug_traces")
_NUM_DEBUG_TRACES_PER_DUMP = flag_key("debug.num_debug_traces_per_dump")

_DEFAULT_RUNS = GlowConfig().debug.num_debug_traces_per_dump


def now() -> int:
    """In microseconds."""
    return time.monotonic_ns() // 1000


def _device_track(device: Device) -> int:
    return device.id + 1


class RequestTrace:
    """The events of one request. Each ends when it is recorded."""

    def __init__(self, number: int) -> None:
        self.number, self.events = number, list[dict[str, Any]]()
        self.thread = MAX_DEVICES + threading.get_native_id(), threading.current_thread().name

    def on_host(self, name: str, category: str, start: int, **details: object) -> None:
        self._add(self.thread[0], name, category, start, details)

    def on_device(self, device: Device, start: int, partition: str) -> None:
        self._add(_device_track(device), "DeviceManager::run", "Runtime", start, {"partition": partition})

    def _add(self, track: int, name: str, category: str, start: int, details: dict[str, object]) -> None:
        arguments = {key: str(value) for key, value in (details | {"glowRequestId": self.number}).items()}
        timing = {"ph": "X", "ts": start, "dur": now() - start, "pid": 0, "tid": track}
        self.events.append({"name": name, "cat": category, **timing, "args": arguments})


class TraceFiles(ForkSafe):
    """Gathers one network's traces into files of so many runs each."""

    def __init__(self, name: str, devices: Sequence[Device], config: GlowConfig, journal: Journal) -> None:
        self._stem, self._journal = f"glow-trace-{file_stem(name)}", journal
        self._tracks = {_device_track(device): str(device) for device in devices}
        self._runs_per_file = max(config.debug.num_debug_traces_per_dump, 1)
        self._numbers, self._runs = count(), 0
        super().__init__()

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._batch: list[RequestTrace] = []
        self._is_written = True

    def begin(self) -> RequestTrace:
        return RequestTrace(next(self._numbers))

    def add(self, trace: RequestTrace) -> None:
        with self._lock:
            if self._runs % self._runs_per_file == 0:
                self._batch = []
            self._batch.append(trace)
            self._runs, self._is_written = self._runs + 1, False
            if self._runs > min(self._runs_per_file, _DEFAULT_RUNS):
                self._journal.acted(
                    _NUM_DEBUG_TRACES_PER_DUMP,
                    f"put {counted(self._runs_per_file, 'run')} in each file",
                )
            if self._runs % self._runs_per_file == 0:
                self._write()

    def flush(self) -> None:
        """Writes the file that is not full yet. It is written again when it has grown."""
        with self._lock:
            if not self._is_written:
                self._write()

    def _write(self) -> None:
        self._is_written = True
        tracks = self._tracks | {each.thread[0]: f"host ({each.thread[1]})" for each in self._batch}
        names = [("process_name", 0, "glow"), *(("thread_name", *track) for track in tracks.items())]
        events = [
            {
                "name": what,
                "cat": "__metadata",
                "ph": "M",
                "ts": 0,
                "pid": 0,
                "tid": track,
                "args": {"name": name},
            }
            for what, track, name in names
        ]
        timed = (event for trace in self._batch for event in trace.events)
        events += sorted(timed, key=lambda event: (event["ts"], -event["dur"]))
        file = f"{self._stem}-{(self._runs - 1) // self._runs_per_file}.json"
        with self._journal.writing(file) as stream:
            stream.write(json.dumps(events).encode())
        self._journal.acted(_DUMP_DEBUG_TRACES, f"traced {counted(self._runs, 'run')}")
