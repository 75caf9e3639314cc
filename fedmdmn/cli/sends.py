"""What `check --sends` prints."""

import json

from fedmdmn.cli.tables import show_table
from fedmdmn.reports.words import size
from fedmdmn.terminal import out
from fedmdmn.values import Json


def _contents(line: Json) -> str:
    if "reply" in line:
        return f"{line['kind']}: {', '.join(line['reply']) or 'nothing'}"
    tensors = line["tensors"].values()
    return "; ".join(f"{kind} ({' x '.join(map(str, shape)) or 1})" for kind, *shape in tensors)


def show_sends(sends: dict[str, list[Json]]) -> None:
    for site, lines in sends.items():
        out.print(f"\n{site} would send these replies, many of them more than once:")
        rows = ((line["exchange"], _contents(line), size(line["bytes"])) for line in lines)
        show_table([("exchange", "what is in it", "size"), *rows])
        first = json.dumps(lines[0].get("reply"), ensure_ascii=False)
        out.print(f"Its first, in full: {first}" if len(first) < 20_000 else "", soft_wrap=True)
