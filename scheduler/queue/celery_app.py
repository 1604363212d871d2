"""The Celery app. A message holds only job ids and is a hint: it may be lost or arrive twice."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import urlsplit

from celery import Celery
from celery.app.trace import setup_worker_optimizations

from ...common.errors import GridledgerError, InputError

ASK = "gridledger.ask"  # worker/ask_task.py
GRADE = "gridledger.grade"  # grading/grade_task.py
EMBEDDED = "memory://localhost"

_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_REDIS_OPTIONS = {
    "ack_emulation": False,  # the scheduler republishes what is lost, so Redis need not track deliveries
    "socket_connect_timeout": 5,
    "socket_timeout": 10,
    "socket_keepalive": True,
    # The kernel's own two hours would leave a worker waiting on a Redis that has vanished.
    "socket_keepalive_options": {
        getattr(socket, name): value for name, value in _KEEP_ALIVE.items() if hasattr(socket, name)
    },
    "max_retries": 0,
}


class BrokerAway(GridledgerError):
    pass


def _check_url(broker: str) -> None:
    """No message repeats the URL: a parser that stumbles on a password takes part of it for the host or port."""
    if not broker.startswith(("redis://", "rediss://", "redis+socket://")):
        raise InputError("Give --broker as redis://host:6379/0, or leave it out to run with no server.")
    with suppress(ValueError):
        parts = urlsplit(broker)
        if parts.port != 0 and broker.count("@") == parts.netloc.count("@"):
            return
    raise InputError("The --broker URL cannot be read. Check its port, and write / # ? in a password as %2F %23 %3F.")


def make_app(broker: str) -> Celery:
    if broker != EMBEDDED:
        _check_url(broker)
    app = Celery("gridledger", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=broker,
        broker_read_url=broker,  # these two outrank a CELERY_BROKER_URL meant for another program
        broker_write_url=broker,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        result_backend_thread_safe=True,  # there is none, but Celery would make one for every greenlet
        task_publish_retry=False,
        # Acknowledged on receipt, and taken only as fast as the pool has room.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
        worker_hijack_root_logger=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if broker == EMBEDDED:
        app.conf.broker_transport = f"{__package__}.memory_transport:WakingTransport"
    else:
        app.conf.broker_transport_options = _REDIS_OPTIONS
    return app


class Publisher:
    def __init__(self, broker: str) -> None:
        self._app = make_app(broker)
        self._producer: Any = None

    def connect(self) -> None:
        try:
            connection = self._app.connection_for_write()
            connection.ensure_connection(max_retries=0)
            self._producer = self._app.amqp.Producer(connection, auto_declare=False)
        except Exception as error:
            raise self._away(error) from None

    def send(self, task: str, *arguments: Any) -> None:
        """Each task has a queue of its own name."""
        if self._producer is None:
            self.connect()
        try:
            self._app.send_task(task, arguments, queue=task, producer=self._producer, argsrepr="", kwargsrepr="")
        except Exception as error:
            self.close()
            raise self._away(error) from None

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with suppress(Exception):
                producer.connection.release()

    def _away(self, error: Exception) -> BrokerAway:
        where = self._app.conf.broker_url.rpartition("@")[2].partition("?")[0]
        return BrokerAway(f"The broker at {where} cannot be reached: {error} Check Redis, and --broker.")


class Consumer:
    """A Celery worker for one task on a gevent pool, inside this process."""

    # Each queue has an app of its own, but Celery looks up all of a process's tasks in the latest.
    _tasks: ClassVar[dict[str, Any]] = {}

    def __init__(self, broker: str, task: str, function: Callable[..., None], slots: int) -> None:
        app = make_app(broker)
        self._tasks[task] = app.task(function, name=task, shared=False, typing=False, lazy=False)
        app.tasks.update(self._tasks)
        setup_worker_optimizations(app)
        self._task = task
        self._worker: Any = app.WorkController(
            hostname=f"{task}@{socket.gethostname()}",
            pool_cls="gevent",
            concurrency=slots,
            queues=[task],
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        )
        self._thread = threading.Thread(target=self._worker.start, name=task, daemon=True)
        self._thread.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def stop_taking(self) -> None:
        consumer = self._worker.consumer
        consumer.call_soon(consumer.cancel_task_queue, self._task)
