import pytest

from gridledger.config.providers.built_in import BUILT_IN, resolve_provider, vendor_of

ENDPOINTS = {"AZURE_OPENAI_ENDPOINT": "https://mine.openai.azure.com/", "MODEL_PROXY_URL": "https://proxy.test/models"}


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_built_in_provider_is_its_own_vendor_and_only_ollama_needs_no_key(name):
    provider = resolve_provider(name, {}, ENDPOINTS)
    assert vendor_of(provider) == name and (provider.api_key_env is None) == (name == "ollama")


@pytest.mark.parametrize("ending", ["", "/", "/openapi", "/genai/"])
def test_kaggles_endpoint(ending):
    provider = resolve_provider("kaggle", {}, {"MODEL_PROXY_URL": f"https://proxy.test/models{ending}"})
    assert (provider.base_url, provider.api_key_env) == ("https://proxy.test/models/openapi", "MODEL_PROXY_API_KEY")


def test_an_endpoint_may_have_an_at_sign_in_its_path_but_no_password():
    provider = resolve_provider("kaggle", {}, {"MODEL_PROXY_URL": "https://proxy.test/team@lab"})
    assert provider.base_url == "https://proxy.test/team@lab/openapi"
    with pytest.raises(ValueError, match="cannot hold a password"):
        resolve_provider("kaggle", {}, {"MODEL_PROXY_URL": "https://team:word@proxy.test"})


@pytest.mark.parametrize("ending", ["", "/openai", "/openai/v1/"])
def test_azures_endpoint(ending):
    provider = resolve_provider("azure", {}, {"AZURE_OPENAI_ENDPOINT": f"https://mine.test{ending}"})
    assert provider.base_url == "https://mine.test/openai/v1"


def test_a_change_to_a_built_in_provider_keeps_the_rest():
    provider = resolve_provider("anthropic", {"base_url": "http://127.0.0.1:1/v1/"}, {})
    assert (provider.api, provider.base_url) == ("anthropic", "http://127.0.0.1:1/v1")
    assert (provider.api_key_env, vendor_of(provider)) == ("ANTHROPIC_API_KEY", "anthropic")
    assert resolve_provider("openai", {"api_key_env": None}, {}).api_key_env is None


@pytest.mark.parametrize(
    ("url", "vendor"),
    [
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://x.openai.azure.com/openai/v1", "azure"),
        ("http://127.0.0.1:8000/v1", None),
    ],
)
def test_a_provider_of_ones_own_sends_no_key_and_is_known_by_its_host(url, vendor):
    provider = resolve_provider("lab", {"base_url": url}, {})
    assert (provider.api, provider.api_key_env, vendor_of(provider)) == ("openai", None, vendor)


def test_google_takes_either_customary_variable():
    assert resolve_provider("google", {}, {}).api_key_env == "GEMINI_API_KEY"
    assert resolve_provider("google", {}, {"GOOGLE_API_KEY": "x"}).api_key_env == "GOOGLE_API_KEY"


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("openruter", {}, "Did you mean 'openrouter'"),
        ("gemini", {}, "Did you mean 'google'"),
        ("lab", {"api": "openai"}, "needs a base_url"),
        ("azure", {}, "AZURE_OPENAI_ENDPOINT"),
        ("kaggle", {}, "MODEL_PROXY_URL"),
        ("openai", {"api": "grpc"}, "must be one of"),
        ("lab", {"base_url": "localhost:8000"}, "http or https"),
        ("lab", {"base_url": "http://host:SECRET/v1"}, "http or https"),
        ("lab", {"base_url": "https://me:SECRET@host/v1"}, "cannot hold a password"),
        ("lab", {"base_url": "https://host/v1?key=SECRET"}, "cannot hold a password"),
        ("lab", {"base_url": "https://host/v1/chat/completions"}, "remove /chat/completions"),
    ],
)
def test_a_fault_names_the_fix_and_never_a_secret(name, overrides, words):
    with pytest.raises(ValueError, match=words) as raised:
        resolve_provider(name, overrides, {})
    assert "SECRET" not in str(raised.value)
