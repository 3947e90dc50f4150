"""Seeded random programs with shared nodes, which run on any kind of number."""

import random

import autodiff as ad

# Each step maps moderate numbers to moderate numbers, and is smooth or has only rare kinks.
STEPS = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: ad.tanh(a * b),
    lambda a, b, c: a / (1.5 + ad.cos(b)),
    lambda a, b, c: 0.7 - 0.3 * a,
    lambda a, b, c: ad.sin(a) * ad.sin(a),
    lambda a, b, c: ad.exp(-a * a),
    lambda a, b, c: ad.log(1 + a**2),
    lambda a, b, c: ad.sqrt(2 + ad.erf(a)),
    lambda a, b, c: (1 + ad.sigmoid(a)) ** ad.atan(b),
    lambda a, b, c: ad.softplus(a) - ad.relu(b - 0.123),
    lambda a, b, c: ad.maximum(a, b + 0.0371) - ad.abs(c + 0.011),
    lambda a, b, c: ad.sum([a, b, c, 1]) / 3,
    lambda a, b, c: ad.sin(ad.dot([a, b, 2], [b, c, c])),
    lambda a, b, c: ad.max([a, b + 0.0173, 0.1 - c]),
    lambda a, b, c: ad.logsumexp([a, b, c]),
    lambda a, b, c: ad.where(a > b + 0.0191, c, -a),
    lambda a, b, c: ad.atan2(a, 2 + ad.sin(b)),
]


def random_program(seed, inputs=4, steps=25, width=1):
    """A function of a vector, and a point. With a `width`, each step is applied that many times."""
    rng = random.Random(seed)
    recipe = []
    for step in range(steps):
        size = inputs + step * width
        function = rng.choice(STEPS)
        starts = [rng.randrange(size) for _ in range(3)]
        strides = [rng.choice([0, 1, 1, 2, -1]) for _ in range(3)]
        for i in range(width):
            places = [(start + i * by) % size for start, by in zip(starts, strides, strict=True)]
            recipe.append((function, places))

    def program(x):
        values = list(x)
        for function, places in recipe:
            values.append(function(*(values[place] for place in places)))
        return ad.mean(values[len(values) // 2 :])

    return program, [rng.uniform(-1.5, 1.5) for _ in range(inputs)]


def central_differences(f, point, step=1e-6):
    def nudged(i, by):
        return f([x + by * (i == j) for j, x in enumerate(point)])

    return [(nudged(i, step) - nudged(i, -step)) / (2 * step) for i in range(len(point))]


def worked_example():
    x1, x2 = ad.Value(1.0, label="x1"), ad.Value(1.0, label="x2")
    return x1, x2, x1 * x2 + (x1 - x2).exp()
