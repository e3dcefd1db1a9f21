"""Writes made-up input for an example, always the same: sample_data.py EXAMPLE [FOLDER]"""

import array
import csv
import gzip
import json
import math
import random
import sys
import wave
from datetime import datetime, timedelta, timezone
from pathlib import Path


def visits(folder: Path, dice: random.Random) -> None:
    with open(folder / "users.csv", "w", newline="", encoding="utf-8") as file:
        users = csv.writer(file)
        users.writerow(["user", "team", "country"])
        for number in range(500):
            team = dice.choice(["sales", "research, north", 'the "ops" desk', "Qualitätssicherung"])
            users.writerow([f"u{number}", team, dice.choice(["BR", "DE", "IN", "US"])])
    (folder / "logs").mkdir(exist_ok=True)
    for server in range(6):
        time = datetime(2026, 3, 1, tzinfo=timezone.utc)
        with gzip.open(folder / f"logs/web{server}.log.gz", "wb") as log:
            for _ in range(8_000):
                time += timedelta(seconds=dice.randrange(20))
                user = dice.choice(["-", f"u{int(dice.triangular(0, 520, 0))}"])
                request = f'192.0.2.{dice.randrange(255)} - {user} [{time:%d/%b/%Y:%H:%M:%S %z}] "GET /'.encode()
                # Real logs hold paths that are not UTF-8.
                log.write(request + dice.choice([b"", b"cart", b"caf\xe9"]) + b' HTTP/1.1" 200 512\n')


def sales(folder: Path, dice: random.Random) -> None:
    import duckdb

    for day in range(1, 13):
        duckdb.execute(
            """CREATE OR REPLACE TABLE orders AS
               SELECT 'store-' || hash(i, $seed) % 40 AS store, hash(i + 1, $seed) % 300 AS product,
                      (hash(i + 2, $seed) % 10000 / 100)::DECIMAL(9, 2) AS amount
               FROM range(20000) AS numbers(i)""",
            {"seed": dice.randrange(1 << 30)},
        )
        duckdb.table("orders").write_parquet(str(folder / f"day-{day:02}.parquet"))


def activity(folder: Path, dice: random.Random) -> None:
    (folder / "customers").mkdir(exist_ok=True)
    # Spreadsheets save one table in all of these ways.
    exports = [("north", "utf-8-sig", "\r\n"), ("south", "utf-16", "\r\n"), ("west", "utf-8", "\r")]
    for first, (region, encoding, line_end) in enumerate(exports):
        with open(folder / f"customers/{region}.csv", "w", newline="", encoding=encoding) as file:
            customers = csv.writer(file, delimiter=";", lineterminator=line_end)
            customers.writerow(["Customer", "Name", "Address"])
            for number in range(first, 600, len(exports)):
                name = dice.choice(["Café Süd", 'The "Corner" Shop', "Tea; Coffee", "書店"])
                customers.writerow([f"c{number}", name, f"Unit {number};\nMarket Street\n{region.title()}"])
    for day in range(1, 8):
        partition = folder / f"events/day=2026-03-{day:02}"
        partition.mkdir(parents=True, exist_ok=True)
        for server in range(2):
            with gzip.open(partition / f"shop{server}.jsonl.gz", "wt") as events:
                for number in range(1_000 * server, 1_000 * server + 500):
                    event = {"event": number, "customer": f"c{dice.randrange(620)}", "cents": dice.randrange(9_000)}
                    events.write(json.dumps(event) + "\n")


def audio(folder: Path, dice: random.Random) -> None:
    for number in range(24):
        path = folder / f"room-{number % 3}/take-{number // 3}.wav"
        path.parent.mkdir(exist_ok=True)
        volume, step = dice.randrange(500, 20_000), dice.uniform(0.05, 0.5)
        samples = array.array("h", (int(volume * math.sin(step * n)) for n in range(dice.randrange(4_000, 16_000))))
        with wave.open(str(path), "wb") as sound:
            sound.setparams((1, 2, 8_000, 0, "NONE", ""))
            sound.writeframes(samples.tobytes())


def streaming(folder: Path, dice: random.Random) -> None:
    for year in range(2016, 2026):
        with open(folder / f"{year}.txt", "w", encoding="ascii") as file:
            for _ in range(5_000):
                tenths = dice.choice([9999, *(round(dice.gauss(110, 90)) for _ in range(9))])
                file.write(f"ST{dice.randrange(30):03} {year}-{dice.randrange(1, 13):02} {tenths}\n")


def inference(folder: Path, dice: random.Random) -> None:
    for number in range(2_000):
        words = dice.choices(["good", "bad", "tea", "slow", "kind", "room"], k=12)
        review = json.dumps({"id": f"d{number:04}", "text": " ".join(words)})
        is_cut_short = number in (17, 1_024, 1_031)
        (folder / f"d{number:04}.json").write_text(review[:20] if is_cut_short else review)


if __name__ == "__main__":
    writers = {writer.__name__: writer for writer in (visits, sales, activity, audio, streaming, inference)}
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in writers:
        sys.exit(f"{__doc__}\nThe examples are: {', '.join(writers)}")
    target = Path(sys.argv[2]) if len(sys.argv) == 3 else Path(__file__).parent / sys.argv[1] / "data"
    target.mkdir(parents=True, exist_ok=True)
    writers[sys.argv[1]](target, random.Random(1))
