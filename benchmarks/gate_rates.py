"""How often the comparison with the champion passes an equal model, and one that is worse by the margin.

The test sets are simulated, in the shape of the public ones. Two models share most of what makes a photo hard.
"""

from functools import partial

import numpy as np
from harness import options, save
from scipy.optimize import brentq

from tasks.core.workspace import SHIPPED
from tasks.evaluation.bootstrap import compare
from tasks.evaluation.scoring import Row
from tasks.families import family_named
from tasks.settings.policy import load_policy

SHARED = 0.7
"""The correlation of two models' errors."""


def errors(hard, own, shape):
    return SHARED**0.5 * hard.normal(size=shape) + (1 - SHARED) ** 0.5 * own.normal(size=shape)


def towers(hard, own, skill, groups=25):
    noise = 0.5 * errors(hard, own, (groups, 1)) + 0.75**0.5 * errors(hard, own, (groups, 18))
    return [(g, {"truth": i < 8, "score": skill * (i < 8) + value}) for (g, i), value in np.ndenumerate(noise)]


def pairs(hard, own, skill, groups=29):
    return [
        (g, {"psnr": 26 + skill + v}) for g, v in enumerate(hard.normal(0, 1.6, groups) + own.normal(0, 0.2, groups))
    ]


def boxes(hard, own, skill, groups=95):
    """Two insulators a photo, a defect on every third, and a false box for each true one."""
    rows = []
    for group, noise in enumerate(errors(hard, own, (groups, 2, 3))):
        labels = ["insulator"] * 2 + ["defect"] * (group % 3 == 0)
        count = len(labels)
        found = {"score": [*(skill + noise[0, :count]), *noise[1, :count]], "hits": [1] * count + [0] * count}
        rows.append((group, {"true_label": labels, "label": labels * 2, "reported": [True] * 2 * count, **found}))
    return rows


def rows(draw, test_set, model, skill, **size):
    drawn = draw(np.random.default_rng(test_set), np.random.default_rng([test_set, model]), skill, **size)
    return [Row("", 0, str(group), [], 0, values) for group, values in drawn]


def rates(name, draw, level, runs):
    family, margin = family_named(name), load_policy(SHIPPED).of(name).margin
    metric = partial(family.metric, family.primary)

    def skill_for(target):
        return brentq(lambda s: metric([r.values for r in rows(draw, 0, 1, s, groups=3000)]) - target, 0, 9, xtol=1e-3)

    champion, result = skill_for(level), {"champion": level, "margin": margin}
    for case, skill in (("equal", champion), ("worse by the margin", skill_for(level - margin))):
        sets = ((rows(draw, run, 1, skill), rows(draw, run, 2, champion)) for run in range(runs))
        result[case] = np.mean([compare(metric, *both, margin, 200).verdict in ("better", "no worse") for both in sets])
    return result


parser = options(__doc__)
parser.add_argument("--runs", type=int, default=200)
arguments = parser.parse_args()
cases = [("tower", towers, 0.995), ("raindrop", pairs, 29.8), ("insulator", boxes, 0.98)]
passes = {name: rates(name, draw, level, arguments.runs) for name, draw, level in cases}
save(arguments.results, "gate-rates", {"runs": arguments.runs, "pass_rates": passes})
