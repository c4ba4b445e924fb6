"""GPT-2's training step as a JAX user would write it: the peer of `gpt2_step.py`.

Nothing in it is arranged for IREE, and it shares no code with the built-in model.
"""

from functools import partial

import jax
import jax.numpy as jnp
import optax


def loss(config, weights, text, target, length):
    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name, x):
        scaled = jax.nn.standardize(x, epsilon=config.layer_norm_epsilon)
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    batch, positions = text.shape
    x = weights["wte.weight"][text] + weights["wpe.weight"][:positions]
    for block in (f"h.{layer}" for layer in range(config.n_layer)):
        mixed = jnp.split(dense(f"{block}.attn.c_attn", norm(f"{block}.ln_1", x)), 3, axis=-1)
        heads = (part.reshape(batch, positions, config.n_head, -1) for part in mixed)
        attended = jax.nn.dot_product_attention(*heads, is_causal=True)
        x += dense(f"{block}.attn.c_proj", attended.reshape(x.shape))
        hidden = jax.nn.gelu(dense(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x)))
        x += dense(f"{block}.mlp.c_proj", hidden)
    logits = norm("ln_f", x) @ weights["wte.weight"].T
    surprise = optax.softmax_cross_entropy_with_integer_labels(logits, target)
    return surprise.mean(where=jnp.arange(positions) < length[:, None])


class Trainer:
    def __init__(self, config, weights, learning_rate):
        adafactor = optax.adafactor(learning_rate)

        @partial(jax.jit, donate_argnums=(0, 1))
        def step(weights, state, *batch):
            value, gradients = jax.value_and_grad(partial(loss, config))(weights, *batch)
            updates, state = adafactor.update(gradients, state, weights)
            return optax.apply_updates(weights, updates), state, value

        self._step, self._weights = step, jax.tree.map(jnp.array, weights)
        self._state = adafactor.init(self._weights)

    def step(self, *batch) -> float:
        """Returns the loss, once the weights have been updated."""
        updated = jax.block_until_ready(self._step(self._weights, self._state, *batch))
        self._weights, self._state, value = updated
        return float(value)
