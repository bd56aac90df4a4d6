"""Runs every shard on an engine, runs again those that are cut short, and joins the records."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_ei.distributed.engines import NoAnswerError, Runner
from pytest_ei.distributed.task import Task
from pytest_ei.errors import ClaimError
from pytest_ei.record.shards import Merged, Shard, merge, read_shards

_QUIET_SECONDS = 30
_MOST_SILENCES = 12
_LOG_LINES = 20
_INTERRUPTED, _USAGE_ERROR = 2, 4  # pytest's exit codes


class Launch:
    """One run of `ei launch`: it starts each shard's task, and follows them to their end."""

    def __init__(
        self, engine: Runner, tasks: Sequence[Task], retries: int, say: Callable[[str], None]
    ) -> None:
        self.engine, self.retries, self.say = engine, retries, say
        self.open = {task.index: task for task in tasks}
        self.count, self.began = len(tasks), time.monotonic()
        self.shards: dict[int, Shard] = {}
        self.exit = 0

    def run(self) -> Merged:
        faults = []
        # CI cancels a step with SIGTERM, which would leave the jobs running.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            self.engine.start(list(self.open.values()))
            self._follow()
        except KeyboardInterrupt:
            self.exit, faults = _INTERRUPTED, ["the run was interrupted"]
        except ClaimError as error:
            faults = [str(error)]
        finally:
            signal.signal(signal.SIGTERM, before)
            self._stop()
        for task in self.open.values():
            self._keep(task)
        if not (faults or self.shards):
            faults = ["no shard ran"]
        merged = merge(list(self.shards.values()), faults)
        return replace(merged, exit=max(merged.exit, self.exit))

    def _stop(self) -> None:
        try:
            self.engine.stop()
        except NoAnswerError as error:
            self.say(f"some jobs may be left, so cancel them yourself: {error}")

    def _follow(self) -> None:
        silences, last_word = 0, time.monotonic()
        while self.open:
            time.sleep(self.engine.pause)
            try:
                ended, silences = self.engine.ended(), 0
            except NoAnswerError:
                if (silences := silences + 1) >= _MOST_SILENCES:
                    raise
                continue
            if again := [retry for task in ended if (retry := self._settle(task))]:
                self.engine.start(again)
            if ended:
                last_word = time.monotonic()
            elif time.monotonic() - last_word >= _QUIET_SECONDS:
                last_word = time.monotonic()
                self.say(f"{self._progress()}; waiting for {', '.join(map(str, self.open)):.60}")

    def _settle(self, task: Task) -> Task | None:
        """Take what a task left, and return its next try if it needs one."""
        name, code, log = f"shard {task.index}/{task.count}", task.read("exit"), task.file("log")
        del self.open[task.index]
        if shard := self._keep(task):
            # Another plugin may fail the run after the record is written.
            late = code.isdecimal() and int(code) != 0
            self.exit = max(self.exit, int(late))
            verdict = f"is red (see {log})" if shard.stamp["exit"] or late else "passed"
            self.say(f"{name} {verdict}; {self._progress()}")
            return None
        if code == str(_USAGE_ERROR):
            self.exit = _USAGE_ERROR
            self.say(_tail(task))
            raise ClaimError(f"pytest refused the arguments of {name}; see {log}")
        how = f"ended early with exit code {code}" if code.isdecimal() else "was killed"
        if task.attempt > self.retries:
            self.say(f"{name} {how}, and is given up. The end of {log}:\n{_tail(task)}")
            return None
        self.say(f"{name} {how} (see {log}); try {task.attempt + 1} of {self.retries + 1}")
        self.open[task.index] = replace(task, attempt=task.attempt + 1)
        return self.open[task.index]

    def _keep(self, task: Task) -> Shard | None:
        """The task's shard, if it finished. An unfinished one is kept too, for its plan."""
        shards, _ = read_shards([task.file("json")])
        if shards and (shards[0].stamp["plan"] or task.index not in self.shards):
            self.shards[task.index] = shards[0]
        return next((each for each in shards if each.stamp["finished"]), None)

    def _progress(self) -> str:
        seconds = time.monotonic() - self.began
        return f"{self.count - len(self.open)} of {self.count} done after {seconds:.0f} s"


def _tail(task: Task) -> str:
    return "\n".join(f"  {line:.400}" for line in task.read("log").splitlines()[-_LOG_LINES:])
