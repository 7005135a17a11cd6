"""Write the files that are generated from the code. A test fails when one is out of date."""

import json
from pathlib import Path

from okf.format import models

CHECKOUT = Path(__file__).parent.parent


def generated() -> dict[str, str]:
    return {"schemas/frontmatter.schema.json": json.dumps(models.json_schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for name, text in generated().items():
        (CHECKOUT / name).write_text(text, encoding="utf-8", newline="\n")
