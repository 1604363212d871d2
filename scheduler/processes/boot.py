"""Where every process that holds a Celery pool begins: gevent must patch before anything else is imported."""

from gevent import monkey

if __name__ == "__main__":
    monkey.patch_all()

    import gc
    import os
    import sys

    gc.disable()
    if sys.argv[1] == "engine":
        from .embedded_engine import main
    else:
        from .cluster_services import main
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    gc.enable()
    status = main(*sys.argv[1:])
    sys.stderr.flush()
    os._exit(status)  # everything is committed, and Celery's own shutdown only takes time
