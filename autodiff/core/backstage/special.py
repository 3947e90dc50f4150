"""The values of the polygamma functions, which `math` does not offer."""

import math

# B₂, B₄, … B₂₀
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
BERNOULLI += [43867 / 798, -174611 / 330]
FAR = 12  # From so far beyond the order, the asymptotic series is right to rounding.


def polygamma(order: float, x: float) -> float:
    """Derivative `order` of the digamma function, which is itself that of log Γ."""
    if math.isnan(order + x):
        return math.nan
    if order < 0 or not float(order).is_integer() or x == -math.inf or (x <= 0 and x % 1 == 0):
        raise ValueError("a pole, or no such order")
    n, sign = int(order), 1 if order % 2 else -1
    if x <= -1:  # The reflection formula, whose periodic part is the same at x's fraction
        fraction = x % 1
        beyond = polygamma(n, 1 - fraction) - polygamma(n, 1 - x)
        return polygamma(n, fraction) + sign * beyond
    steps = math.ceil(max(0, FAR + n - x))
    terms = [math.factorial(n) * (x + k) ** -(n + 1) for k in range(steps)]
    far = x + steps
    terms.append(math.factorial(n - 1) * far**-n if n else -math.log(far))
    terms.append(math.factorial(n) / 2 * far ** -(n + 1))
    for k, bernoulli in enumerate(BERNOULLI, start=1):
        terms.append(
            bernoulli
            * (math.factorial(2 * k + n - 1) / math.factorial(2 * k))
            * far ** -(2 * k + n)
        )
    return sign * math.fsum(terms)
