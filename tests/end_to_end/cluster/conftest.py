import pytest

from support.cluster import Cluster


@pytest.fixture
def cluster(tmp_path, postgres_url, redis):
    """No service is running yet. Its queues are apart from those of a cluster that outlives a test."""
    broker = redis.url.removesuffix("0") + "1"
    with redis.client(broker) as client:
        client.flushdb()
    with Cluster(tmp_path, postgres_url, broker, lease_seconds=3) as made:
        yield made
