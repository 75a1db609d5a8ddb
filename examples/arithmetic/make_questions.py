"""Writes questions.jsonl: word problems, each with a worked solution that ends with its answer."""

import json
import random
from pathlib import Path

rng = random.Random(0)


def boxes():
    count, each, loose = rng.randint(3, 19), rng.randint(4, 24), rng.randint(2, 9)
    question = f"A shop has {count} boxes of {each} pens, and {loose} loose pens. How many pens does it have?"
    return question, f"The boxes hold {count} * {each} = {count * each} pens.", count * each + loose


def change():
    count, price = rng.randint(2, 9), rng.randint(3, 11)
    question = f"Ada buys {count} tickets at ${price} each, and pays with $100. How many dollars does she get back?"
    return question, f"The tickets cost {count} * {price} = {count * price} dollars.", 100 - count * price


def shares():
    people, each, kept = rng.randint(3, 12), rng.randint(4, 30), rng.randint(2, 9)
    total = people * each + kept
    question = f"Bo has {total} plums, keeps {kept} and shares the rest among {people} friends. How many does each get?"
    return question, f"He shares {total} - {kept} = {people * each} plums.", each


problems = sorted({rng.choice([boxes, change, shares])() for _ in range(200)})
rng.shuffle(problems)
rows = [{"question": question, "answer": f"{working}\n#### {result}"} for question, working, result in problems]
Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
