"""Where every process that holds a Celery pool begins: gevent must patch before anything else is imported."""

from gevent import monkey

if __name__ == "__main__":
    monkey.patch_all()

    import gc
    import os
    import sys
    from contextlib import suppress

    # Celery puts these, which are another program's, ahead of its settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    sys.modules["httpx._main"] = None  # pyright: ignore  # httpx then skips its command line, and rich with it
    gc.disable()
    if sys.argv[1] == "engine":
        from .embedded_engine import main
    else:
        from .cluster_services import main
    if sys.argv[1] in ("engine", "worker"):
        from .gevent_setup import check_idle_sockets_at_once

        check_idle_sockets_at_once()
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    gc.enable()
    status = main(*sys.argv[1:])
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # everything is committed, and Celery's own shutdown only takes time
