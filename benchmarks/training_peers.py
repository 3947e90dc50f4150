"""The peers' training loops. Each gives a function that runs an epoch, for its last loss."""

import numpy as np

import nn
from benchmarks.harness import peer
from tests.data.make_pytorch_figures import translate

LR = 0.01


def pytorch(model, X, y):
    if not (torch := peer("torch")):
        return None
    twin = translate(model, torch)
    optimiser = torch.optim.SGD(twin.parameters(), lr=LR)
    batches = list(zip(torch.tensor(X), torch.tensor(y), strict=True))

    def epoch():
        for rows, labels in batches:
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(twin(rows), labels)
            loss.backward()
            optimiser.step()
        return loss.item()

    return epoch


def by_hand(model, X, y):
    layers = [(layer.weight.T.copy(), layer.bias) for layer in model.layers]
    is_relu, everyone = model.layers[0].activation.name == "relu", np.arange(X.shape[1])

    def epoch():
        for rows, labels in zip(X, y, strict=True):
            hs = [rows]
            for W, b in layers[:-1]:
                z = hs[-1] @ W + b
                hs.append(np.maximum(z, 0) if is_relu else np.tanh(z))
            z = hs[-1] @ layers[-1][0] + layers[-1][1]
            delta = np.exp(z - z.max(axis=1, keepdims=True))
            delta /= delta.sum(axis=1, keepdims=True)
            loss = -np.log(delta[everyone, labels]).mean()
            delta[everyone, labels] -= 1
            delta *= LR / len(rows)
            for (W, b), h in zip(layers[::-1], hs[::-1], strict=True):
                change = h.T @ delta
                b -= delta.sum(axis=0)
                if h is not rows:
                    delta = (delta @ W.T) * (h > 0 if is_relu else 1 - h * h)
                W -= change
        return loss

    return epoch


def in_jax(module, jax):
    """A module as a function of (parameters, batch), and its parameters."""

    def activated(z, activation):
        return getattr(jax.nn, activation.name)(z) if activation else z

    def in_turn(parameters, h):
        for function, own in zip(functions, parameters, strict=True):
            h = function(own, h)
        return h

    def dense(parameters, h):
        return activated(h @ parameters[0] + parameters[1], module.activation)

    def convolve(parameters, h):
        z = jax.lax.conv(h, parameters[0], [module.stride] * 2, [(module.padding,) * 2] * 2)
        return activated(z + parameters[1][:, None, None], module.filters.activation)

    def pool(_, h):
        rows, channels, height, width = h.shape
        size = module.size
        return h.reshape(rows, channels, height // size, size, width // size, size).max((3, 5))

    match module:
        case nn.Layer():
            return dense, (module.weight.T, module.bias)
        case nn.Conv2d():
            return convolve, (module.weight, module.bias)
        case nn.MaxPool2d():
            return pool, ()
        case nn.Flatten():
            return (lambda _, h: h.reshape(len(h), -1)), ()
    functions, parameters = zip(*(in_jax(layer, jax) for layer in module.layers), strict=True)
    return in_turn, parameters


def jax_step(model):
    """JAX's training step, not yet jitted, and its first parameters."""
    jax = peer("jax")
    forward, parameters = in_jax(model, jax)

    def mean_loss(layers, rows, labels):
        logs = jax.nn.log_softmax(forward(layers, rows))
        return -jax.numpy.take_along_axis(logs, labels[:, None], 1).mean()

    def step(layers, batch):
        loss, grads = jax.value_and_grad(mean_loss)(layers, *batch)
        return jax.tree.map(lambda p, g: p - LR * g, layers, grads), loss

    return step, jax.device_put(parameters)


def jax_jit(model, X, y):
    if not (jax := peer("jax")):
        return None
    step, layers = jax_step(model)
    step, batches = jax.jit(step, donate_argnums=0), jax.device_put(list(zip(X, y, strict=True)))

    def epoch():
        nonlocal layers
        for batch in batches:
            layers, loss = step(layers, batch)
        return float(loss)

    return epoch


def jax_scan(model, X, y):
    if not (jax := peer("jax")):
        return None
    step, layers = jax_step(model)
    scan = jax.jit(lambda layers, batches: jax.lax.scan(step, layers, batches), donate_argnums=0)
    batches = jax.device_put((X, y))

    def epoch():
        nonlocal layers
        layers, losses = scan(layers, batches)
        return np.asarray(losses)[-1]

    return epoch
