"""What each universal code pays, on every binary sequence, for not knowing the coin's bias.

Draws the regrets of the four codes that Roos and Rissanen compare in "On Sequentially Normalized
Maximum Likelihood Models" (WITMSE 2008). NML's is the same on every sequence, and no code has a
lower worst case, but it needs the length in advance. The other three predict as they go.

    python examples/regret.py --length 12 --output regret.png
"""

import argparse
import itertools

from matplotlib.figure import Figure

import streamoom as so

RULES = {"snml1": "Laplace (sNML1)", "kt": "Krichevsky-Trofimov", "snml2": "sNML2", "nml": "NML"}
LONGEST = 16  # each further symbol doubles the number of sequences


def main() -> None:
    parser = argparse.ArgumentParser(description="Plot the regrets of four universal codes.")
    parser.add_argument("--length", type=int, default=12, choices=range(1, LONGEST + 1))
    parser.add_argument("--output", default="regret.png")
    options = parser.parse_args()
    sequences = list(itertools.product((0, 1), repeat=options.length))
    ones = [sum(sequence) for sequence in sequences]
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    panels = figure.subplots(1, len(RULES), sharey=True)
    minimax = so.regret(sequences[0], "nml", alphabet=(0, 1))
    print(f"Regret in bits over all {len(sequences):,} sequences of length {options.length}")
    for panel, (rule, name) in zip(panels, RULES.items(), strict=True):
        regrets = [so.regret(sequence, rule, alphabet=(0, 1)) for sequence in sequences]
        print(f"{name:20} least {min(regrets):.3f}  worst {max(regrets):.3f}")
        panel.axhline(minimax, color="grey", linestyle=":")
        panel.scatter(ones, regrets, s=12)
        panel.set(title=name, xlabel="ones in the sequence")
        panel.locator_params("x", integer=True)
    panels[0].set(ylabel="regret, bits", ylim=(0, None))
    figure.suptitle("One dot for each sequence. The dotted line is the lowest possible worst case.")
    figure.savefig(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
