"""Check a receipt for on-time-rate.md, read as JSON from standard input."""

import json
import sys
from pathlib import Path


def main() -> None:
    receipt = json.load(sys.stdin)
    note = Path(__file__).with_name("on-time-rate.md").read_text(encoding="utf-8")
    statement = note.split("```sql")[1].split("```")[0]
    if receipt["statement"].split() != statement.split():
        sys.exit("The statement is not the one in on-time-rate.md.")
    if set(receipt["parameters"]) != {"carrier", "since"}:
        sys.exit("The parameters must be carrier and since.")
    [[rate]] = receipt["rows"]
    if rate is not None and not 0 <= rate <= 1:
        sys.exit("The rate is not between 0 and 1.")
    print("attested")


if __name__ == "__main__":
    main()
