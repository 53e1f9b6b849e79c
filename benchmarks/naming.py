"""How often captions name the thing shown, and how often the first recognized name is wrong.

    keras-caption caption imagen/ --out captions.jsonl
    python benchmarks/naming.py captions.jsonl names.tsv

The images are named SYNSET_NUMBER_CLASS.jpg. The table has the columns `class` and `names`, the
latter with the names that count, between commas. Images of other classes are left out.
"""

import argparse
import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from keras_caption.names.name_list import with_ancestors


def says(text: str, names: Sequence[str]) -> bool:
    return any(re.search(rf"\b{re.escape(name)}(e?s)?\b", text) for name in names)


def verdict(recognized: Sequence[str], names: Sequence[str]) -> str:
    if not recognized:
        return "none"
    if any(says(name, names) for name in with_ancestors(recognized[0])):
        return "right"
    is_general = any(recognized[0] in with_ancestors(name) for name in names)
    return "more general" if is_general else "another"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("captions", type=Path)
    parser.add_argument("table", type=Path)
    args = parser.parse_args()
    with args.table.open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        accepted = {row["class"]: row["names"].split(",") for row in rows}
    records = [
        (record, names)
        for record in map(json.loads, args.captions.read_text("utf-8").splitlines())
        if (names := accepted.get(Path(record["image"]).stem.split("_", 2)[-1]))
    ]
    named = sum(says(record["caption"], names) for record, names in records)
    print(f"The caption names the thing in {named} of {len(records)}, {named / len(records):.1%}")
    for kind, count in Counter(verdict(r["names"], names) for r, names in records).most_common():
        print(f"First name {kind}: {count}, {count / len(records):.1%}")


if __name__ == "__main__":
    main()
