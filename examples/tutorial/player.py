#!/usr/bin/env python3
"""Sends each argument, a player's name or END, to the server whose grant is on standard input."""

import json
import socket
import sys

grant = json.load(sys.stdin)
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.settimeout(10)
link.connect((grant["address"], grant["ports"][0]["port"]))
for message in sys.argv[1:]:
    link.send(message.encode())
    print(link.recv(1024).decode())
