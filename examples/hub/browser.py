#!/usr/bin/env python3
"""A server browser. It needs muster's address, and no Kubernetes credentials."""

from __future__ import annotations

import argparse
import json
import socket
import sys
import urllib.error

import muster


def describe(hub: muster.Json) -> str:
    players = hub["lists"]["players"]
    seats = f"{len(players['values'])} of {players['capacity']}"
    return f"{hub['gameServerName']} on {hub['nodeName']}: {seats}: {' '.join(players['values'])}"


def join(players: list[str], friend: str | None, name: str | None) -> None:
    if name:
        wanted = muster.by_name("In", name)
    else:
        wanted = [muster.having(friend)] if friend else muster.any_hub()
    # A player who has a seat already gets that one again.
    hub = muster.seat(players, [muster.having(players[0]), *wanted])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.settimeout(10)
        link.connect((hub["address"], hub["ports"][0]["port"]))
        for player in players:
            link.send(player.encode())
            print(link.recv(1024).decode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list")
    commands.add_parser("where").add_argument("player")
    joining = commands.add_parser("join")
    joining.add_argument("players", nargs="+")
    joining.add_argument("--friend")
    joining.add_argument("--hub")
    arguments = parser.parse_args()
    try:
        if arguments.command == "join":
            join(arguments.players, arguments.friend, arguments.hub)
        else:
            selectors = [muster.having(arguments.player)] if arguments.command == "where" else muster.any_hub()
            print("\n".join(map(describe, muster.search(selectors))) or "no hub")
    except urllib.error.HTTPError as refusal:
        error = json.load(refusal)
        hints = [detail["metadata"].get("hint", "") for detail in error["details"]]
        sys.exit("; ".join(hints) or error["message"])


if __name__ == "__main__":
    main()
