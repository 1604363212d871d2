"""The rule alone: no address in the tables is dialled."""

import pytest

from gridledger.common.errors import GridledgerError, InputError
from gridledger.config.providers.built_in import resolve_provider
from gridledger.config.specs import KeyHeader, ModelSpec
from gridledger.worker.key_hosts import KeyHosts
from gridledger.worker.openrouter_costs import look_up_cost
from support.caller import KEY, model_at

REFUSING = {"GRIDLEDGER_UNLISTED_HOSTS": "refuse"}
ENV = REFUSING | {
    "AZURE_OPENAI_ENDPOINT": "https://ours.openai.azure.com/",
    "GRIDLEDGER_KEY_HOSTS": "LAB_KEY=https://LAB.test:443/v1, LAB_KEY=http://lab.test:8000",
}


@pytest.mark.parametrize(
    ("variable", "url", "allowed"),
    [
        ("OPENAI_API_KEY", "https://api.openai.com/v1", True),
        ("OPENAI_API_KEY", "http://api.openai.com/v1", False),
        ("OPENAI_API_KEY", "https://api.openai.com:8443/v1", False),
        ("OPENAI_API_KEY", "https://api.openai.com.other.test/v1", False),
        ("OPENAI_API_KEY", "https://lab.test/v1", False),
        ("GROQ_API_KEY", "https://api.openai.com/v1", False),
        ("POSTGRES_PASSWORD", "https://api.openai.com/v1", False),
        ("GOOGLE_API_KEY", "https://generativelanguage.googleapis.com/v1beta", True),
        ("AZURE_OPENAI_API_KEY", "https://ours.openai.azure.com/openai/v1", True),
        ("AZURE_OPENAI_API_KEY", "https://theirs.openai.azure.com/openai/v1", False),
        ("MODEL_PROXY_API_KEY", "https://proxy.test/openapi", False),
        ("LAB_KEY", "https://lab.test/v2", True),
        ("LAB_KEY", "http://lab.test:8000/v1", True),
        ("LAB_KEY", "http://lab.test/v1", False),
        (None, "http://other.test/v1", True),
    ],
)
def test_a_key_goes_only_to_its_own_host_or_one_listed_for_it(variable, url, allowed):
    provider = resolve_provider("openai", {"base_url": url, "api_key_env": variable}, {})
    assert (KeyHosts(ENV).objection(ModelSpec(name="m", provider=provider)) is None) == allowed


def test_each_key_in_a_header_needs_its_own_entry():
    headers = {"X-Lab": KeyHeader(env="LAB_KEY"), "X-Other": KeyHeader(env="OTHER")}
    hosts = KeyHosts(REFUSING | {"GRIDLEDGER_KEY_HOSTS": "TEST_KEY=https://lab.test LAB_KEY=https://lab.test"})
    reason, remedy = hosts.objection(model_at("https://lab.test/v1", key_headers=headers))
    assert reason.startswith("OTHER may not be sent") and "add OTHER=https://lab.test to" in remedy


def test_by_default_it_warns_once(caplog):
    model = model_at("http://warned.test/v1")
    assert [KeyHosts({}).objection(model) for _ in range(2)] == [None, None]
    (warning,) = caplog.messages
    assert "TEST_KEY=http://warned.test to GRIDLEDGER_KEY_HOSTS" in warning


@pytest.mark.parametrize("env", [{"GRIDLEDGER_UNLISTED_HOSTS": "refuze"}, {"GRIDLEDGER_KEY_HOSTS": "lab.test"}])
def test_a_setting_that_cannot_be_read_is_an_error(env):
    with pytest.raises(InputError, match=next(iter(env))):
        KeyHosts(env)


def test_a_cost_look_up_keeps_to_the_rule(sim):
    model, env = model_at(sim.url, provider="openrouter"), REFUSING | {"TEST_KEY": KEY}
    with pytest.raises(GridledgerError, match="TEST_KEY may not be sent"):
        look_up_cost(model, "gen-1", env)
    assert look_up_cost(model, "gen-1", env | {"GRIDLEDGER_KEY_HOSTS": f"TEST_KEY={sim.url}"}) is None
