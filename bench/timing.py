"""Projects to run, and races between whole processes."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Command = list[str]


@dataclass
class Bench:
    folder: Path
    rows: int
    rounds: int

    def project(self, datastores: Mapping[str, object], flows: Mapping[str, object]) -> Command:
        """The start of a command for a new project. JSON is YAML too."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "flows").mkdir()
        (folder / "downflow.yaml").write_text(json.dumps({"datastores": datastores}))
        for name, flow in flows.items():
            (folder / "flows" / f"{name}.yaml").write_text(json.dumps(flow))
        return [os.environ["DOWNFLOW"], "-C", str(folder)]

    def race(
        self,
        case: str,
        runners: Mapping[str, Command],
        prepare: Callable[[], object] = lambda: None,
        check: Callable[[], object] = lambda: None,
    ) -> None:
        """The runners take turns. Prints each one's median time, and the first one's as a share of it."""
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in runners}
        for _ in range(self.rounds):
            prepare()
            for name, command in runners.items():
                runs[name].append(timed(command))
            check()
        medians = {name: statistics.median(seconds for seconds, _ in times) for name, times in runs.items()}
        ours = next(iter(medians.values()))
        for position, (name, seconds) in enumerate(medians.items()):
            peak, ratio = max(size for _, size in runs[name]), f"{ours / seconds:.2f}" if position else ""
            print(f"| {'' if position else case} | {name} | {seconds:.2f} s | {peak:.0f} MB | {ratio} |", flush=True)


def timed(command: Command) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    with tempfile.TemporaryFile("w+") as said:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        said.seek(0)
        if status != 0:
            raise SystemExit(f"{command[0]} failed:\n{said.read()}")
    return seconds, usage.ru_maxrss / 1024
