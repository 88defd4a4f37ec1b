"""The PyTorch peer's Transformer in JAX's best case: one shape, no padding, a bfloat16 stream."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.agreement import Outcome, compare
from benchmarks.workloads import (
    DROPOUT,
    LABEL_SMOOTHING,
    Figures,
    Job,
    Stage,
    Text,
    gib,
    one_shape,
    seconds,
    speed,
)

Tree = dict[str, Any]
Pair = tuple[Array, Array]


def initial_parameters(load: Text, random: np.random.Generator) -> Tree:
    d, hidden = load.width, load.hidden_width

    def linear(fan_in: int, fan_out: int) -> Pair:
        weight = random.normal(size=(fan_in, fan_out)) / fan_in**0.5
        return jnp.asarray(weight, jnp.float32), jnp.zeros(fan_out)

    def norm() -> Pair:
        return jnp.ones(d), jnp.zeros(d)

    def block(decoder: bool) -> Tree:
        own = {"norm0": norm(), "qkv": linear(d, 3 * d), "out": linear(d, d)}
        own |= {"norm1": norm(), "up": linear(d, hidden), "down": linear(hidden, d)}
        if decoder:
            own |= {"norm2": norm(), "q": linear(d, d), "kv": linear(d, 2 * d)}
            own |= {"cross": linear(d, d)}
        return own

    return {
        "table": linear(load.vocabulary_size, d)[0],
        "encoder": [block(False) for _ in range(load.layers)],
        "decoder": [block(True) for _ in range(load.layers)],
        "encoder_norm": norm(),
        "decoder_norm": norm(),
    }


def loss(load: Text, positions: Array, params: Tree, batch: Pair, key: Array) -> Array:
    """The arithmetic has the dtype of `positions`."""
    (source, target), dtype, length = batch, positions.dtype, len(positions)
    keys = iter(jax.random.split(key, 100))

    def dropout(x: Array) -> Array:
        kept = jax.random.bernoulli(next(keys), 1 - DROPOUT, x.shape)
        return jnp.where(kept, x / (1 - DROPOUT), 0).astype(x.dtype)

    def linear(p: Pair, x: Array) -> Array:
        return x @ p[0].astype(dtype) + p[1].astype(dtype)

    def norm(p: Pair, x: Array) -> Array:
        x = x.astype(jnp.float32)
        x = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
        return (x * p[0] + p[1]).astype(dtype)

    def attend(q: Array, k: Array, v: Array, causal: bool) -> Array:
        q, k, v = (t.reshape(-1, length, load.heads, load.width // load.heads) for t in (q, k, v))
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(jnp.float32) / q.shape[-1] ** 0.5
        if causal:
            scores = jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -1e30)
        weights = dropout(jax.nn.softmax(scores).astype(dtype))
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(-1, length, load.width)

    def block(p: Tree, x: Array, memory: Array | None = None) -> Array:
        q, k, v = jnp.split(linear(p["qkv"], norm(p["norm0"], x)), 3, -1)
        x = x + dropout(linear(p["out"], attend(q, k, v, memory is not None)))
        if memory is not None:
            q = linear(p["q"], norm(p["norm2"], x))
            k, v = jnp.split(linear(p["kv"], memory), 2, -1)
            x = x + dropout(linear(p["cross"], attend(q, k, v, False)))
        return x + dropout(linear(p["down"], jax.nn.relu(linear(p["up"], norm(p["norm1"], x)))))

    def embed(ids: Array) -> Array:
        return dropout((params["table"][ids] * load.width**0.5).astype(dtype) + positions)

    memory, x = embed(source), embed(target[:, :-1])
    for p in params["encoder"]:
        memory = block(p, memory)
    memory = norm(params["encoder_norm"], memory)
    for p in params["decoder"]:
        x = block(p, x, memory)
    logits = norm(params["decoder_norm"], x) @ params["table"].astype(dtype).T
    log_p = jax.nn.log_softmax(logits.astype(jnp.float32))
    right = jnp.take_along_axis(log_p, target[:, 1:, None], -1).mean()
    return -((1 - LABEL_SMOOTHING) * right + LABEL_SMOOTHING * log_p.mean())


def check(load: Text, positions: Array, params: Tree, batch: Pair) -> Figures:
    """Of some rows and one layer a side, which compile quickly. One key gives both one mask."""
    params = params | {side: params[side][:1] for side in ("encoder", "decoder")}
    sample = batch[0][:32], batch[1][:32]

    def outcome(positions: Array) -> Outcome:
        both = jax.jit(jax.value_and_grad(partial(loss, load, positions)))
        value, gradients = both(params, sample, jax.random.key(0))
        leaves = jax.tree.leaves_with_path(gradients)
        return Outcome(float(value), {jax.tree_util.keystr(k): np.asarray(x) for k, x in leaves})

    with jax.default_matmul_precision("highest"):
        reference = outcome(positions.astype(jnp.float32))
    return compare(outcome(positions), reference, bfloat16=True)


def measure(job: Job) -> Stage:
    jax.config.update("jax_platforms", job.device)
    load, random = job.text, np.random.default_rng(0)
    rows, length = one_shape(load)
    source, target = (random.integers(1, load.vocabulary_size, (rows, length + n)) for n in (0, 1))
    batch = jnp.asarray(source), jnp.asarray(target)
    positions = jnp.asarray(random.normal(size=(length, load.width)), jnp.bfloat16)
    params = initial_parameters(load, random)
    figures = check(load, positions, params, batch)

    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-4))

    def update(state: tuple[Tree, Any, Array], batch: Pair) -> tuple[Tree, Any, Array]:
        params, moments, key = state
        key, now = jax.random.split(key)
        gradients = jax.grad(partial(loss, load, positions))(params, batch, now)
        updates, moments = optimizer.update(gradients, moments, params)
        return optax.apply_updates(params, updates), moments, key

    step = jax.jit(update, donate_argnums=0)
    key = jax.random.key(0, impl="rbg" if "rbg" in job.options else None)
    state = params, optimizer.init(params), key

    def run(steps: int) -> None:
        nonlocal state
        for _ in range(steps):
            state = step(state, batch)
        jax.block_until_ready(state)

    yield figures | {"warm_up_s": round(seconds(partial(run, 3)), 1)}
    figures = speed(partial(run, job.steps), rows * length * job.steps, job.steps)
    if job.gpu:
        figures["peak_gib"] = gib(jax.devices()[0].memory_stats()["peak_bytes_in_use"])
    yield figures
