"""Run programs with whatever `torch` is, and store their results: worker.py FOLDER NAME...

PyTorch goes first, and also stores the first weights, from which minigrad then starts.
"""

import json
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from programs import PROGRAMS, STEPS

IS_OURS = torch.__name__ == "minigrad"
if IS_OURS:
    from counting import counted
else:  # The kernels in torchvision's wheel fit one build of PyTorch. No program uses them.
    sys.modules["torchvision._meta_registrations"] = ModuleType("skipped")


def arrays(prefix, named):
    # Work on a Variable cannot be put off once NumPy shares its memory, so NumPy gets copies.
    return {f"{prefix} {name}": x.detach().clone().numpy() for name, x in named if x is not None}


def started(name, folder):
    torch.manual_seed(0)
    case, path = PROGRAMS[name](), folder / f"{name}.start.npz"
    if IS_OURS:
        case.model.load_state_dict({key: torch.tensor(x) for key, x in np.load(path).items()})
    else:
        np.savez(path, **{key: x.numpy() for key, x in case.model.state_dict().items()})
    return case


def train(case, wrap):
    """The first outputs and gradients, the last weights, what was compiled, and a further epoch."""
    rng, model, results = np.random.default_rng(0), case.model, {}
    batches = [case.batch(rng) for _ in range(STEPS)]
    if case.loop:
        case.loop(compiled := wrap(model), batches)
        weights = arrays("weight", model.state_dict().items())
        return weights, compiled, lambda: case.loop(compiled, batches)
    optimizer = case.optimizer([x for x in model.parameters() if x.requires_grad])
    after_step = case.after_step(model, optimizer)

    @wrap
    def step(*batch):
        optimizer.zero_grad()
        outputs = case.forward(model, *batch)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        sum((y - 1).square().mean() for y in outputs).backward()
        optimizer.step()
        return [y.detach() for y in outputs]

    for number, batch in enumerate(batches):
        outputs = step(*batch)
        if number == 0:
            results |= arrays("output", enumerate(outputs))
            results |= arrays("gradient", ((key, x.grad) for key, x in model.named_parameters()))
        after_step()

    def epoch():
        for batch in batches:
            step(*batch)
            after_step()

    return results | arrays("weight", model.state_dict().items()), step, epoch


def replays(compiled, title):
    found = re.search(rf"^{title}.*: (\d+) replay", torch.compile_report(compiled), re.MULTILINE)
    return int(found[1]) if found else 0


def steady_state(case, compiled, epoch):
    """How the steps of a further epoch run."""
    before = replays(compiled, "mg.compile")
    epoch()
    is_explained = "Its Python runs" in torch.compile_report(compiled)
    if replays(compiled, "mg.compile") - before >= STEPS and not is_explained:
        return {"whole": True}
    for _ in range(2):  # Some optimizers begin in another way, or do more at every sixth step.
        epoch()
    before = replays(compiled, model := type(case.model).__name__)
    with counted() as counts:
        epoch()
    # A replay of the model is two passes: forward and backward.
    has_parts = replays(compiled, model) - before == STEPS and counts["passes"] == 2 * STEPS
    return {"whole": False, "model replays": has_parts, "counts": counts}


def main(folder, names):
    ways = (
        {"eager": lambda x: x, "compiled": torch.compile} if IS_OURS else {"pytorch": lambda x: x}
    )
    for name in names:
        for way, wrap in ways.items():
            notes = {}
            try:
                results, compiled, epoch = train(case := started(name, folder), wrap)
                np.savez(folder / f"{name}.{way}.npz", **results)
                if way == "compiled":
                    notes = steady_state(case, compiled, epoch)
                    notes |= {"report": torch.compile_report(compiled)}
                    notes |= {"asks": case.asks_if_compiled}
            except Exception as error:
                notes = {"error": repr(error), "traceback": traceback.format_exc()}
            (folder / f"{name}.{way}.json").write_text(json.dumps(notes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(PROGRAMS))
