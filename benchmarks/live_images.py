"""The live check of images: a real vision model names the colours of shapes that are drawn here."""

import json
import math

from live_rig import PRICE, calls_in, check, exported_rows, gridledger, model_server, providers
from PIL import Image, ImageDraw

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
COLOURS = ("red", "green", "blue", "yellow")
FORMATS = ("png", "jpg", "webp", "gif")
IMAGE_TOKENS = 1200  # 17 tiles of 64 tokens, and their markup


def draw_cases(folder):
    for number, (colour, shape) in enumerate((c, s) for s in ("ellipse", "rectangle") for c in COLOURS):
        image = Image.new("RGB", (512, 128), "white")
        getattr(ImageDraw.Draw(image), shape)((160, 14, 352, 114), fill=colour)
        image.save(folder / (name := f"{number}.{FORMATS[number // 2]}"))
        yield {"photo": name, "expected": colour}


def write_grid(folder, url):
    settings = {"max_tokens": 8, "temperature": 0, "concurrency": 1, "price": PRICE, "image_tokens": IMAGE_TOKENS}
    grid = {
        "cases": list(draw_cases(folder)),
        "prompt": "{{ image(photo) }}What colour is the shape? Answer in one word.",
        "budget": 1,
        "providers": providers(url),
        "models": [{"name": "chat", "model": f"chat/{MODEL}", **settings}],
        "graders": [{"type": "contains", "ignore_case": True, "grade_truncated": True}],
    }
    (folder / "live.yaml").write_text(json.dumps(grid))


def chance_of(right, cases):
    """That guessing does at least as well."""
    p = 1 / len(COLOURS)
    return sum(math.comb(cases, n) * p**n * (1 - p) ** (cases - n) for n in range(right, cases + 1))


def run_and_check(programs, folder):
    print(f"\nImages, on {MODEL}.")
    log = folder / "server.log"
    with model_server(programs, MODEL, log) as url:
        write_grid(folder, url)
        gridledger(folder, "run", "live.yaml")
    gridledger(folder, "verify")
    rows = exported_rows(folder)
    for row in rows:
        print(f"  {row['fields']['photo']:<8}{row['expected']:<8}{row['input_tokens']} tokens  {row['text']!r}")
    right = sum(row["scores"]["contains"] == 1 for row in rows)
    beyond = [row["case"] for row in rows if not 64 < (row["input_tokens"] or 0) < IMAGE_TOKENS]
    return [
        check(
            f"{right} of {len(rows)} colours is above chance (p < 0.01)",
            [right] * (chance_of(right, len(rows)) >= 0.01),
        ),
        check("each image was billed, and within its ceiling", beyond),
        check("the server's log has one call a job", [calls_in(log)] * (calls_in(log) != len(rows))),
    ]
