"""A clock and processes that a seed drives. Each thread is a greenlet, which runs until it sleeps."""

import heapq
import itertools
import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest import mock

from greenlet import getcurrent, greenlet

START = 1_800_000_000.0


@dataclass(eq=False)
class Process:
    name: str
    threads: list = field(default_factory=list)
    frozen_until: float = 0
    is_dead: bool = False


class World:
    def __init__(self, seed, rates):
        self.random, self.rates, self.faults, self.now = random.Random(seed), rates, Counter(), START
        self.current = None  # the process that is running
        self._due, self._order, self._loop = [], itertools.count(), getcurrent()
        random.seed(seed)  # the pace's jitter

    def strikes(self, fault):
        if struck := self.random.random() < self.rates.get(fault, 0):
            self.faults[fault] += 1
        return struck

    def spawn(self, process, action, after=0.0):
        process.threads.append(thread := greenlet(action, self._loop))
        heapq.heappush(self._due, (self.now + after, next(self._order), process, thread))

    def sleep(self, seconds):
        if getcurrent() is not self._loop:
            heapq.heappush(self._due, (self.now + seconds, next(self._order), self.current, getcurrent()))
            self._loop.switch()

    def pause(self):
        """Between two effects: others may run first, and this process may die, or freeze past its lease."""
        if self.strikes("process killed"):
            self.current.is_dead = True
        elif self.strikes("process frozen"):
            self.current.frozen_until = self.now + self.random.uniform(10, 90)
        self.sleep(self.random.expovariate(100))

    def run(self, until, seconds):
        while not until() and self.now < START + seconds:
            at, _, process, thread = heapq.heappop(self._due)
            self.now = max(self.now, at)
            if process.frozen_until > self.now:
                heapq.heappush(self._due, (process.frozen_until, next(self._order), process, thread))
            elif not process.is_dead:
                self.current = process
                thread.switch()

    @contextmanager
    def as_the_clock(self):
        with mock.patch.multiple("time", time=lambda: self.now, monotonic=lambda: self.now, sleep=self.sleep):
            try:
                yield
            finally:
                self.rates = {}
                for *_, thread in self._due:
                    if thread:
                        thread.throw()
