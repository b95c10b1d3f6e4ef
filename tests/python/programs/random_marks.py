"""Random tensor programs, with a plain mask beside each tensor that says which elements are bad.

Each result is reduced at a line of its own. The lines that should be reported are printed.
"""

import random
import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
chance = random.Random(int(sys.argv[1]))
SIDE = 4


def indices(count=SIDE):
    return torch.tensor([chance.randrange(SIDE) for _ in range(count)])


def flags():
    return torch.tensor([[chance.random() < 0.6 for _ in range(SIDE)] for _ in range(SIDE)])


def assigned(target, key, source):
    target[key] = source[key]
    return target


def move():
    """A step that does the same to values and to masks."""
    rows, mask, step, cut = indices(), flags(), chance.randint(1, 3), chance.randrange(SIDE)
    return chance.choice(
        [
            lambda a, b: a.T.contiguous(),
            lambda a, b: a[rows],
            lambda a, b: a.roll(step, 1),
            lambda a, b: torch.cat([a[:cut], b[cut:]]),
            lambda a, b: torch.where(mask, b, a),
            lambda a, b: assigned(a.clone(), (slice(None), slice(cut, None, step)), b),
            lambda a, b: assigned(a.clone(), mask, b),
            lambda a, b: assigned(a.clone(), rows, b),
        ]
    )


for number in range(1, 201):
    dtype = chance.choice([torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int8])
    values, is_bad = torch.empty(SIDE, SIDE, dtype=dtype), torch.ones(SIDE, SIDE, dtype=torch.bool)
    for _ in range(chance.randint(2, 9)):
        written = torch.randint(0, 100, (SIDE, SIDE)).to(dtype)
        if chance.random() < 0.2:
            values = values + written
        else:
            step = move()
            values, is_bad = step(values, written), step(is_bad, torch.zeros_like(is_bad))
    row = chance.randrange(SIDE)
    result = values[row].clone()
    exec(compile("\n" * (number - 1) + "dist.all_reduce(result)", "generated.py", "exec"))
    if is_bad[row].any():
        print("bad", number)
