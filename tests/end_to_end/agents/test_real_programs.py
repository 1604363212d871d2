"""Programs that know nothing of gridledger: the official clients, a framework, an MCP client, and Perl."""

import json
import sys
from decimal import Decimal

from support.agents import notices, rows
from support.manual import BLOCK
from support.paths import ROOT
from support.project import PRICE, model, wait_until

KEY = "sk-lab-0123456789abcdef0123456789"

CLIENTS = """
import json, os, sys
import anthropic, openai

name, seen = os.environ["GRIDLEDGER_MODEL"], {"stdin": json.load(sys.stdin), "environment": dict(os.environ)}
gpt, claude = openai.OpenAI(), anthropic.Anthropic()
user = lambda text: [{"role": "user", "content": text}]
def chat(text, client=gpt, model=name, **more):
    return client.chat.completions.create(model=model, messages=user(text), **more)

seen["chat"] = chat("chat", temperature=1.5, max_completion_tokens=9000).choices[0].message.content
seen["chat stream"] = "".join(each.choices[0].delta.content or "" for each in chat("chat stream", stream=True))
seen["usage"] = list(chat("usage", stream=True, stream_options={"include_usage": True}))[-1].usage.total_tokens > 0
seen["responses"] = gpt.responses.create(model="r", input="responses").output_text
with gpt.responses.stream(model="r", input="responses stream") as stream:
    seen["responses stream"] = stream.get_final_response().output_text
seen["messages"] = claude.messages.create(model="c", max_tokens=20, messages=user("messages")).content[0].text
with claude.messages.stream(model="c", max_tokens=20, messages=user("messages stream")) as stream:
    seen["messages stream"] = stream.get_final_text()
seen["throttled"] = chat("throttled").choices[0].message.content

# The client gives up on this one, and tries again, until the test lets the provider answer.
class Impatient(openai.DefaultHttpxClient):
    def send(self, request, **options):
        if request.headers["x-stainless-retry-count"] == "1":
            open("retried", "w").close()
        return super().send(request, **options)
impatient = openai.OpenAI(timeout=0.3, max_retries=50, http_client=Impatient())
seen["slow"] = chat("slow", impatient).choices[0].message.content

def error(call):
    try:
        call()
    except (openai.APIError, anthropic.APIError) as raised:
        return [type(raised).__name__, raised.message]
seen["failed"] = [error(lambda: chat("failed")) for _ in range(3)]
seen["cut"] = error(lambda: list(chat("cut", stream=True)))
seen["other model"] = error(lambda: chat("no", model="gpt-9"))
seen["other api"] = error(lambda: claude.messages.create(model=name, max_tokens=5, messages=user("no")))
seen["search"] = error(lambda: gpt.responses.create(model="r", input="no", tools=[{"type": "web_search"}]))
seen["embedding"] = error(lambda: gpt.embeddings.create(model=name, input="no"))
seen["other key"] = error(lambda: chat("no", openai.OpenAI(api_key="gl-guess")))
json.dump(seen, open(os.environ["GRIDLEDGER_DATA"], "w"))
print("OK")
"""


def test_the_official_clients_are_served_on_all_three_apis_and_their_retries_cost_nothing(project, sim):
    script = {
        "throttled": [{"fault": "rate_limit", "retry_after": 0.01}, {"echo": True}],
        "slow": {"echo": True, "hold": True},
        "failed": {"fault": "server_error"},
        "cut": {"fault": "drop_mid_body"},
    }
    sim.configure({"default": {"reply": {"echo": True}, "script": script}})
    (project.folder / "agent.py").write_text(CLIENTS)
    agent = {"command": [sys.executable, "agent.py"], "also": {"r": "responses/r", "c": "messages/c"}}
    apis = {"sim": "openai", "responses": "openai-responses", "messages": "anthropic"}
    project.write_grid(
        cases=[{"id": "1", "input": "hello", "topic": "greetings", "expected": "OK"}],
        providers={name: {"api": api, "base_url": sim.url, "api_key_env": "LAB"} for name, api in apis.items()}
        | {"idle": {"base_url": sim.url, "api": "openai", "api_key_env": "IDLE", "headers": {"Org": {"env": "ORG"}}}},
        defaults={"max_tokens": 100, "price": PRICE, "agent": agent},
        vars={"tone": "dry"},
        models=[model(temperature=0)],
    )
    env = {"LAB": KEY, "COPY": f"Bearer {KEY}", "GROQ_API_KEY": "gsk-1", "SEARCH_TOKEN": "its-own"}
    env |= {"IDLE": "of-an-unused-provider", "ORG": "in-its-header"}
    running = project.start("run", "grid.yaml", "--json", env=env)
    wait_until(lambda: running.poll() is not None or ((project.folder / "retried").exists() and sim.open_calls))
    sim.release()
    report = json.loads(project.finish(running).stdout)

    (row,) = rows(project)
    assert (row["outcome"], row["text"], row["scores"]) == ("answered", "OK", {"exact": 1}), row["error"]
    seen = row["data"]
    answered = [
        "chat",
        "chat stream",
        "responses",
        "responses stream",
        "messages",
        "messages stream",
        "throttled",
        "slow",
    ]
    assert [seen[each] for each in answered] == answered and seen["usage"]
    assert sorted(call.prompt for call in sim.calls) == sorted([*answered, "usage", "throttled", "failed", "cut"])
    assert seen["failed"] == [seen["failed"][0]] * 3 and seen["failed"][0][0] == "InternalServerError"
    assert "the connection dropped" in seen["cut"][1]
    refused = {name: seen[name][0] for name in ("other model", "other api", "search", "embedding", "other key")}
    assert list(refused.values()) == [*["BadRequestError"] * 3, "NotFoundError", "AuthenticationError"]
    told = notices(report, "agent_refused")
    assert all(each in told for each in ("'gpt-9'", "not Anthropic's messages", "'web_search'", "/embeddings"))

    assert seen["stdin"] == {
        "id": "1",
        "repeat": 1,
        "messages": [{"role": "user", "content": "hello"}],
        "fields": {"input": "hello", "topic": "greetings"},
        "vars": {"tone": "dry"},
    }
    given = seen["environment"]
    assert not given.keys() & {"LAB", "COPY", "GROQ_API_KEY", "IDLE", "ORG"} and given["SEARCH_TOKEN"] == "its-own"
    assert given["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    first = json.loads(sim.calls[0].body)
    assert (first["temperature"], first["max_tokens"], "max_completion_tokens" in first) == (0, 100, False)
    assert sim.calls[0].headers["authorization"] == f"Bearer {KEY}"

    paid = [call for call in sim.calls if call.prompt not in ("failed", "cut") and call.status == 200]
    assert row["steps"] == len(paid) == 9 and len(row["transcript"]) == 11
    assert row["output_tokens"] == sum(call.output_tokens for call in paid)
    costs = {row["known_usd"], report["models"][0]["known_usd"], report["cost"]["known_usd"]}
    assert set(map(Decimal, costs)) == {sum(call.cost for call in paid)}
    assert row["cost_usd"] is None and Decimal(report["cost"]["unresolved_usd"]) > 0
    assert [entry["request_sha256"] for entry in project.entries("request")] == [c.body_sha256 for c in sim.calls]
    assert project.json("verify")["ok"]


FRAMEWORK = '''
import json, sys
from smolagents import OpenAIServerModel, ToolCallingAgent, tool

@tool
def stock(item: str) -> int:
    """How many are in stock.

    Args:
        item: Its name.
    """
    return 7 * len(item)

agent = ToolCallingAgent(tools=[stock], model=OpenAIServerModel("gpt-4o"), verbosity_level=-1)
print(agent.run(json.load(sys.stdin)["messages"][-1]["content"]))
'''


def test_a_framework_runs_with_the_name_that_is_written_into_it(project, sim):
    finish = {"tool_calls": [{"name": "final_answer", "arguments": {"answer": "OK"}}]}
    look = {"tool_calls": [{"name": "stock", "arguments": {"item": "nails"}}]}
    sim.configure({"default": {"script_contains": {"Observation:\n35": finish}, "reply": look}})
    (project.folder / "agent.py").write_text(FRAMEWORK)
    agent = {"command": [sys.executable, "agent.py"], "replace": "gpt-4o"}
    project.write_grid(sim, 1, models=[model(agent=agent)])
    project.cli("run", "grid.yaml")
    (row,) = rows(project)
    assert (row["text"], [each["name"] for each in row["tool_calls"]]) == ("OK", ["stock", "final_answer"]), row
    assert [call.model for call in sim.calls] == ["a", "a"] and Decimal(row["cost_usd"]) == sim.billed


MCP_SERVER = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def stock(item: str) -> str:
    """How many are in stock."""
    return f"{7 * len(item)} {item}"

server.run()
'''

MCP_CLIENT = next(
    text for _, title, text in BLOCK.findall((ROOT / "docs/reference/agents.md").read_text()) if "mcp" in title
)


def test_an_mcp_servers_tools_reach_the_transcript_and_the_graders(project, sim):
    look = {"tool_calls": [{"name": "stock", "arguments": {"item": "nails"}}]}
    verdict = {"conversations": {}, "script_contains": {"[tool result] stock: 35 nails": '{"reason": "", "score": 1}'}}
    sim.configure({"default": {"conversations": {"": [look, "We have {{result}}."]}}, "models": {"j": verdict}})
    (project.folder / "shop.py").write_text(MCP_SERVER)
    (project.folder / "agent.py").write_text(MCP_CLIENT)
    judge = {"type": "judge", "model": model("j"), "rubric": "Is it borne out?", "show_tools": True}
    expected = {"name": "stock", "arguments": {"item": "nails"}}
    agent = {"command": [sys.executable, "agent.py"], "files": ["*.py"]}
    project.write_grid(
        sim, [{"input": "Nails?", "expected": expected}], models=[model(agent=agent)], graders=["tool_call", judge]
    )
    project.cli("run", "grid.yaml")
    (row,) = rows(project)
    assert (row["text"], row["scores"]) == ("We have 35 nails.", {"tool_call": 1, "judge": 1}), row
    assert row["tool_calls"] == [expected | {"result": "35 nails"}]
    assert [step["turn"] for step in row["transcript"]] == ["Nails?", None, None]


PERL = r"""#!/usr/bin/env perl
use HTTP::Tiny;
use JSON::PP;
my $case = decode_json(join "", <STDIN>);
my $body = {model => $ENV{GRIDLEDGER_MODEL}, messages => $case->{messages}, top_p => 0.5, seed => 1};
for (1 .. 2) {
    my $reply = HTTP::Tiny->new->post("$ENV{OPENAI_BASE_URL}/chat/completions",
        {headers => {Authorization => "Bearer $ENV{OPENAI_API_KEY}"}, content => encode_json($body)});
    print decode_json($reply->{content})->{choices}[0]{message}{content};
}
"""


def test_a_perl_program_that_asks_the_same_twice_gets_two_answers(project, sim):
    sim.configure({"default": {"script": {"question 1": ["O", "K"]}}})
    (project.folder / "agent.pl").write_text(PERL)
    (project.folder / "agent.pl").chmod(0o755)
    project.write_grid(sim, 1, models=[model(agent={"command": ["./agent.pl"]})])
    assert list(project.json("plan", "grid.yaml")["models"][0]["agent"]["files"]) == ["agent.pl"]
    project.cli("run", "grid.yaml")
    assert [(row["text"], row["steps"]) for row in rows(project)] == [("OK", 2)]
