"""Recommend the next pages to the visitors of a shop, whose clicks arrive interleaved.

The simulated shop has 3,000 products on 200 shelves. A visitor browses one shelf in no fixed
order, and now and then goes back to a product. The model is told none of that.

    python examples/next_page.py
"""

import random
from collections import Counter
from collections.abc import Iterator

import streamoom as so

N_SHELVES, SHELF_SIZE, N_VISITORS, N_SHOWN = 200, 15, 50, 10


def clicks(n_clicks: int, seed: int = 0) -> Iterator[tuple[int, str]]:
    rng = random.Random(seed)
    seen: dict[int, list[tuple[int, int]]] = {visitor: [] for visitor in range(N_VISITORS)}
    for t in range(n_clicks):
        visitor = rng.choice(list(seen))
        pages, luck = seen[visitor], rng.random()
        if pages and luck < 0.15:
            del seen[visitor]
            seen[N_VISITORS + t] = []
            yield visitor, "leave"
            continue
        shelf = pages[0][0] if pages else int(N_SHELVES * rng.random() ** 2)
        goes_back = pages and luck < 0.3
        pages.append(rng.choice(pages) if goes_back else (shelf, rng.randrange(SHELF_SIZE)))
        yield visitor, "/shelf/{}/product/{}".format(*pages[-1])


def main() -> dict[str, float]:
    model = so.Predictor(key="visitor", end="leave")
    successors: dict[str, Counter[str]] = {}
    last_pages: dict[int, str] = {}
    hits, n_asked = Counter[str](), 0
    for visitor, page in clicks(20_000):
        x, last = {"visitor": visitor}, last_pages.pop(visitor, None)
        if last is not None and page != "leave":
            counts = successors.setdefault(last, Counter())
            hits["Predictor"] += page in dict(model.top_k(x, N_SHOWN, exclude=["leave"]))
            hits["counting successors"] += page in dict(counts.most_common(N_SHOWN))
            counts[page] += 1
            n_asked += 1
        model.learn_one(x, page)
        if page != "leave":
            last_pages[visitor] = page

    shares = {name: count / n_asked for name, count in hits.items()}
    for name, share in shares.items():
        print(f"{name:<22}showed the next page among its {N_SHOWN} best {share:.0%} of the time")
    visitor, page = last_pages.popitem()
    print(f"\nFor visitor {visitor}, who is on {page}:")
    for suggestion, proba in model.top_k({"visitor": visitor}, 3, exclude=["leave", page]):
        print(f"  {proba:5.1%}  {suggestion}")
    return shares


if __name__ == "__main__":
    main()
