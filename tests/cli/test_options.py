import typer.main

from gridledger.cli.main import app

COMMANDS = typer.main.get_command(app).commands


def test_broker_goes_wherever_db_does_and_is_offered_only_where_it_is_used():
    options = {name: {each.name: each for each in command.params} for name, command in COMMANDS.items()}
    brokers = {name: own["broker"] for name, own in options.items() if "db" in own}
    offered = {name for name, option in brokers.items() if not option.hidden}
    assert offered == {"run", "resume", "stop", "scheduler", "worker", "grader"}
