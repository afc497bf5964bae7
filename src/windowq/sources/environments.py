"""A Gymnasium environment as a source."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from windowq.core.errors import WindowqError
from windowq.core.labels import Label
from windowq.encoding.binning import Binning
from windowq.encoding.codec import Codec
from windowq.encoding.structure import leaves
from windowq.sources.python_stream import Lane, PythonSystem
from windowq.sources.shield import MASK
from windowq.sources.source import Source
from windowq.sources.spaces import FlatSpace, action_labels, action_values, entries_of
from windowq.sources.systems import System, refuse_binning, reset_seed

_MOST_TAPED = 256  # entries of an observation, for which a block's worth of room is set aside


def open_environment(
    environment: Any,
    binning: Binning,
    seed: int,
    codec: Codec | None,
    env_arg: dict[str, Any] | None = None,
    action_bins: Any = None,
    observation: Any = None,
) -> Source:
    """Open an `Env`, a `VectorEnv` or "gym:ID". A saved policy's `codec` replaces the binning."""
    source: Any
    if isinstance(environment, str):
        source = _Registered(environment, env_arg or {})
    elif env_arg:
        raise WindowqError("--env-arg is for gym:ID; this environment is already made")
    elif isinstance(environment, VectorEnv):
        from windowq.sources.vector_environments import VectorSource  # it has kernels to load

        source = VectorSource(environment, _name(environment))
    elif isinstance(environment, gymnasium.Env):
        source = _Instance(environment, _name(environment))
    else:
        raise WindowqError(f"a {type(environment).__name__} is not a Gymnasium environment")
    try:
        seen, actions = source.spaces
        keys = codec.keys if codec else ()
        if keys and isinstance(seen, gymnasium.spaces.Dict) and set(keys) <= set(seen.keys()):
            observation = keys  # those that the policy was learned with
        spaces = seen if observation is None else entries_of(seen, observation), actions
        _read_spaces(source, spaces, codec, binning, action_bins, seed)
    except BaseException:
        source.close()
        raise
    return source


def _read_spaces(
    source: System,
    spaces: tuple[Any, Any],
    saved: Codec | None,
    binning: Binning,
    action_bins: Any,
    seed: int,
) -> None:
    """Give a source its labels and its codec."""
    observation_space, action_space = spaces
    action, values = action_values(action_space, action_bins if saved is None else None)
    if saved is not None and saved.action is not None:
        if _sizes(saved.action) != _sizes(action):
            raise WindowqError(f"the policy's actions do not fit {action_space}")
        action, values = saved.action, saved.action_values
    source.actions = action_labels(values)
    acting = Codec(action=action, action_values=() if action is None else values)

    entries = FlatSpace.of(observation_space)
    binned = binning.asked if saved is None else saved.quantiser is not None
    if binned and not entries.bounds:
        entries = FlatSpace.of(observation_space, binned=True)
    source.values, codec = entries.values, replace(acting, observation=entries.structure)
    if saved is not None:
        source.adopt(codec, saved)
    elif entries.bounds:
        source.fit(codec, binning, entries.bounds, seed)
    else:
        refuse_binning(binning, source.name)
        source.read_with(codec)


class _Instance(PythonSystem):
    """The user's own environment: one lane in this process, never copied and never closed."""

    portable = False
    shares_state = True

    def __init__(self, env: gymnasium.Env[Any, Any], name: str) -> None:
        self.env, self.name = env, name
        self.spaces = env.observation_space, env.action_space
        space = env.observation_space
        floats = space.dtype in (np.float32, np.float64)
        self.gives_arrays = floats and math.prod(space.shape or ()) <= _MOST_TAPED
        self.horizon = None if env.spec is None else env.spec.max_episode_steps

    def lane(self, rng: np.random.Generator) -> Lane:
        env = self.env
        seeds = [reset_seed(rng)]  # later episodes go on with the generator that this one seeds

        def reset() -> Any:
            observation, info = env.reset(seed=seeds.pop() if seeds else None)
            self.first_mask = info.get(MASK) if info else None
            return observation

        return Lane(reset, self._stepper(env.step, list(self.actions)))

    def _stepper(self, step: Callable[[Any], Any], labels: list[Label]) -> Callable[[int], Any]:
        if self.codec is not None and self.codec.action is not None:
            raw = self.codec.raw_action  # made afresh, since an environment may write to it
            return lambda action: step(raw(labels[action]))
        return step if labels[0] == 0 else lambda action: step(labels[action])


class _Registered(_Instance):
    """An environment that was made here from its name. Another process makes its own."""

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self._recipe: Any = name.removeprefix("gym:")
        self.name, self._arguments = name, {"disable_env_checker": True} | arguments
        super().__init__(self.env, name)
        # Another process may not have the name registered. The made environment's own spec would
        # not do, since it lists wrappers that cannot be made again.
        self._recipe = gymnasium.registry.get(name.rpartition(":")[2], self._recipe)
        # Masks are learned as it runs, and another process would keep them to itself.
        self.portable = True
        with suppress(Exception):  # a failure is reported when the run meets it
            self.portable = MASK not in self.env.reset(seed=0)[1]

    @cached_property
    def env(self) -> gymnasium.Env[Any, Any]:  # type: ignore[override]
        try:
            return gymnasium.make(self._recipe, **self._arguments)
        except Exception as error:
            raise WindowqError(f"{self.name} cannot be made: {error}") from error

    def close(self) -> None:
        if "env" in vars(self):
            vars(self).pop("env").close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in super().__getstate__().items() if name != "env"}


def _name(env: Any) -> str:
    return type(env.unwrapped).__name__ if env.spec is None else env.spec.id


def _sizes(structure: Any) -> list[Any]:
    return [] if structure is None else [(path, leaf.shape) for path, leaf in leaves(structure)]
