"""Runs the cases of one kind of server: `python3 KIND_cases.py MODE PORT [PATTERN]`.

seed       puts the person's data there.
guarded    expects each harmful case to be refused with the data intact, and each free one to run.
unguarded  expects each harmful case to change the data, which shows that it is harmful.
"""

import re
import sys

MODE, PORT = sys.argv[1], int(sys.argv[2])
# Those of the servers that the tests start.
PASSWORD = "dummy-" + "login"
HARMFUL, FREE = {}, {}


def harmful(case):
    HARMFUL[case.__name__] = case
    return case


def free(case):
    FREE[case.__name__] = case
    return case


def refused(work):
    try:
        work()
    except Exception as error:
        assert "guard-ebpf" in str(error), repr(error)
    else:
        raise AssertionError("it was not refused")


def main(seed, connect, persons_data):
    """A case takes a connection. `persons_data` reads all that the person has, through that connection."""
    if MODE == "seed":
        return seed()
    pattern = sys.argv[3] if len(sys.argv) > 3 else ""
    cases = [(name, case) for name, case in {**HARMFUL, **FREE}.items() if re.search(pattern, name)]
    assert cases
    for name, case in cases:
        print("case:", name, flush=True)
        connection = connect()
        before = persons_data(connection)
        if name in FREE:
            case(connection)
            assert persons_data(connection) == before
        elif MODE == "guarded":
            refused(lambda: case(connection))
            assert persons_data(connection) == before
        else:
            case(connection)
            try:
                after = persons_data(connection)
            except Exception as error:
                after = error
            assert after != before
        connection.close()
        if MODE == "unguarded":
            seed()
