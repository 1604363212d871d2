import pytest

from gridledger.config.providers.proxy_and_tls import Network
from support.caller import model_at


@pytest.mark.parametrize(
    ("host", "exempt"),
    [("10.1.2.3", True), ("11.1.2.3", False), ("llm.corp", True), ("llmcorp", False), ("[fd00::1]", True)],
)
def test_no_proxy_takes_ranges_and_wildcards(host, exempt):
    network = Network({"http_proxy": "http://127.0.0.1:3128", "NO_PROXY": "10.0.0.0/8, *.corp,fd00::/8"})
    assert (network.transport_settings(model_at(f"http://{host}:8000/v1").provider)["proxy"] is None) == exempt
