"""Turns the lines of an access log into `user<TAB>time`, with times that sort as text."""

import re
import sys
from datetime import datetime

REQUEST = re.compile(rb"\S+ \S+ (\S+) \[([^]]+)\]")

for line in sys.stdin.buffer:
    request = REQUEST.match(line)
    if request and request[1] != b"-":
        time = datetime.strptime(request[2].decode(), "%d/%b/%Y:%H:%M:%S %z")
        sys.stdout.buffer.write(b"%s\t%012d\n" % (request[1], time.timestamp()))
