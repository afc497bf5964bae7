"""The tuning constants of the fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # The steps
    held_out: float = 0.1  # the share of the steps on which the likelihood is reported
    pieces: int = 50  # a long episode is cut so that about this many can be shuffled and shared
    shortest_cut: int = 200  # a cut forgets the state, so it must be rare
    longest_piece: int = 4096  # the forward pass keeps a belief for each step of a piece
    exact_levels: int = 32  # an action with no more distinct rewards than this keeps them apart
    most_ranges: int = 16  # each range of a continuous reward is a parameter of every state
    atom: float = 0.04  # a reward that is this common among continuous ones gets its own level

    # Baum-Welch
    smoothing: float = 0.01  # a pseudo-count for each row, so that no probability sticks at 0
    # From certain rows to diffuse ones, and on to rows that agree over thousands of outcomes.
    concentrations: tuple[float, ...] = (0.1, 0.5, 3.0, 30.0, 1e3, 1e5)
    state_price: float = 1.0  # in nats; or states that are each seen once would cost nothing
    tolerance: float = 0.02  # in nats; gains below this cannot change a choice between models
    sharpening: int = 2  # variational iterations, enough to empty the cells that hold only noise
    chunk_work: float = 2e5  # about nanoseconds; a thread's work must outweigh waking it
    most_chunks: int = 32

    # The search
    first_stage: int = 10_000  # the common states show in this many steps, where passes are cheap
    stage_growth: int = 3
    split_iterations: int = 24  # two copies of a state take about this long to drift apart
    merge_iterations: int = 2  # enough to show whether a merge is hopeless
    settle_iterations: int = 8  # for a model that is near its optimum already
    last_iterations: int = 40  # variational ones, for the model that is returned
    noise: float = 0.8  # the spread of the logarithms of the factors that tell two copies apart
    stickiness: float = 0.9  # what is hidden mostly lasts, so half of the splits start that way
    large: int = 12  # states, past which twins for all of them seldom drift apart together
    local_splits: int = 4  # of a neighbourhood, that may fail before all states are split again
    neighbourhoods: tuple[int, int] = 4, 9  # the range of their sizes
    local_iterations: int = 12  # their twins begin apart
    entry_bias: float = 0.9  # the chance that a way in leads to its own copy
    leak: float = 0.01  # and that a step inside changes the copy
    local_noise: float = 0.3
    most_splits: int = 24  # in one class at once: a pass costs the square of a class's size
    widest_class: int = 160
    least_to_split: float = 10.0  # fewer visits cannot pay for a second state
    merge_ratio: float = 1.5  # of estimated loss to price; refitting wins some of the loss back
    merge_tries: int = 3  # merges are ranked by an estimate, so the first may not be the best
    least_swap_gain: float = 5.0  # in nats; among many pairs, some gain less by chance
    most_swapped_actions: int = 32  # looking for swaps takes a table of counts for each action
    patience: int = 2  # splits in a row that may fail before the search ends
    small_patience: int = 4  # with one stage of steps, whose rounds are cheap
    thorough_patience: int = 10
    main_share: float = 0.9  # of what is left, so that the held-out steps can still add a state
    progress: float = 2.0  # in nats; a smaller gain is convergence, not a new structure
    work: float = 5e9  # about nanoseconds of one core for 1e5 steps; it grows as their root
    searching_share: float = 0.7  # of the budget; the rest lets a round and the last passes end
    trailing_share: float = 0.25  # of a stage's work, for the family of models that is behind
    young: int = 6  # states; rounds of so small a model are too cheap to ration
    hopeless: float = 0.5  # nats a step; a family that ends a stage this far behind is given up
    regime_noise: float = 0.2  # more would part the regimes differently after each observation
    regime_starts: int = 3  # about one start in four ends that way all the same
    most_regimes: int = 6
    cues: int = 12  # the rarest observations, whose pairs are tried as latches
    latches: int = 2  # the most telling ones, each of which costs a split

    # The posterior
    sparsest: float = 0.3  # the least concentration of the prior on a row of T or O,
    firmest: float = 30.0  # and the greatest on any row
    inspecting: float = 0.1  # of the steps; with fewer, no effect on the state could show
    most_sized_up: int = 5  # the commonest states, each of which is tried with a twin
    sizing_steps: int = 20_000  # on which they are tried; with more, the search finds them itself
    telling: float = 25.0  # nats that a twin must add to the log-likelihood
    tempering: float = 0.02  # nats a step; a voter that scores this much less counts 1/e as much
    nearly: float = 100.0  # nats; the score is a loose bound, and loosest for the larger model
    wear: float = 0.2  # the chance to wear in a step, from which a worn twin starts
    chain_work: float = 1.5e8  # about nanoseconds, so that a short log gets more turns
    most_turns: int = 300
    burn_in: float = 0.15  # of the turns; a chain starts at a mode, so it only has to spread out
    most_draws: int = 25  # of each chain; each policy is evaluated on every one
    fewest_draws: int = 5
    ensemble_cells: int = 1_000_000  # in all the draws, unless those would be too few

    # The model
    exclusive: float = 0.8  # a state that has this share of an observation is known from it
    avoidance: float = 3.0  # an action that is this many times rarer than usual is being avoided
    habit: float = 0.6  # an action this usual is being avoided if it is left out even once
    unusual_pay: float = 5.0  # standard errors, which chance does not reach among many symbols
    most_separated: int = 12  # observations, each of which costs a few passes
    least_support: int = 8  # fewer steps cannot show that an action works as it does elsewhere
    least_visits: float = 0.5  # with fewer expected visits, an action counts as never tried
    untried_margin: float = 0.1  # of the span of the rewards, so that an untried action never ties


SETTINGS = Settings()
