"""The bundle's report, in Markdown."""

from typing import Any

import numpy as np

from checks.reference import adagrad as reference
from experiments.loss_scaling import _summary
from experiments.markdown import table

CREDIT = (
    "The design and the published hash are those of 'Controlled sparse least-squares "
    "loss-scaling experiment' (Zerone contributors, Apache-2.0). The code and text here are "
    "jaxfit's. AdaGrad is due to Duchi, Hazan and Singer (2011)."
)

TEMPLATE = """\
# AdaGrad and the scale of the loss

{credit}

## Prespecified results

`protocol.json` gives the design. Of {checks} checks on {runs} runs, {checks_passed} passed. \
Another {descriptive_comparisons} comparisons are descriptive, and a zero denominator skipped \
{zero_denominator_updates} updates. `results.json` has the SHA-256 `{results_sha256}`, which \
{agreement} the published one.

{check_table}

The final objective over the initial one, as the median of the seeds:

{loss_table}

![Final loss and distance from the baseline, against the scale](loss-scaling.png)

The right panel leaves out c = 1, where each run is its own baseline or equals it.

## The same runs in JAX

Over every state of every run, JAX differs from the reference by at most \
{largest_difference:.1e}. On its own trajectories, {failed_checks} checks fail.

## Beyond the original (not prespecified)

{seeds:,} seeds at {scales} scales. A co-scaled variant is compared with its fixed twin at \
c = 1, and the others with the ideal variant at c = 1. The table gives the largest scale at \
which the median seed has a final weight more than {threshold} away. `beyond.json` has the rest.

{beyond_table}

![Difference in the final weights, against the scale](beyond.png)

## Reproduce

Get the manifest's SHA-256 from a source that you trust, then run:

```sh
python -I -B reproduce.py --manifest-sha256 HASH --output outcome.json
```

It exits with 0 on a match, 1 on a mismatch and 2 on a refusal. It repeats the prespecified \
runs only. Another platform may round differently, and so pass the checks with another hash.
"""


def report(results: reference.Record, in_jax: dict[str, Any], sweep: dict[str, Any]) -> str:
    claim = _summary.claim(results)
    fields = {
        "credit": CREDIT,
        "checks": sum(check["cases"] for check in claim["checks"].values()),
        "agreement": "equals" if claim["matches_published_hash"] else "DIFFERS FROM",
        "scales": len(sweep["scales"]),
        "check_table": _check_table(claim["checks"]),
        "loss_table": _loss_table(results),
        "beyond_table": _beyond_table(sweep["precisions"]),
    }
    return TEMPLATE.format_map(claim | in_jax | sweep | fields)


def _check_table(checks: dict[str, Any]) -> str:
    rows = [
        [f"`{name}`", _summary.CHECKS[name], "{passed} of {cases}".format_map(check)]
        + ["{smallest_difference:.6g} to {largest_difference:.6g}".format_map(check)]
        for name, check in checks.items()
    ]
    return table(["Check", "Rule", "Passed", "Largest difference in each run"], rows)


def _loss_table(results: reference.Record) -> str:
    rows = [
        [f"`{name}`", *(f"{loss:.6g}" for loss in np.median(losses, axis=0))]
        for name, losses in _summary.final_losses(results).items()
    ]
    return table(["Variant", *(f"c = {c:g}" for c in reference.SCALES)], rows)


def _beyond_table(precisions: dict[str, Any]) -> str:
    def cell(scale: float | None) -> str:
        return "none" if scale is None else f"{scale:.1g}"

    rows = [
        [f"`{name}`", *(cell(variants[name]["matters_up_to"]) for variants in precisions.values())]
        for name in reference.VARIANTS
    ]
    return table(["Variant", *precisions], rows)
