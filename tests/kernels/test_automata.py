import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from windowq.core.automaton import ROOT, advance
from windowq.core.steps import ANY, BEGIN
from windowq.kernels.automata import advance_each, link_trie

symbols = st.integers(0, 1)
letters = st.tuples(st.integers(0, 1), symbols)
strings = st.builds(
    lambda first, rest: (first, *rest),
    st.tuples(st.sampled_from([ANY, BEGIN, 0, 1]), symbols),
    st.lists(letters, max_size=3),
)


@given(st.lists(strings, min_size=1, max_size=25), symbols, st.lists(letters, max_size=12))
def test_a_trie_is_in_the_longest_string_that_ends_the_history(chosen, first, later):
    members = list({string[:end]: 0 for string in chosen for end in range(1, len(string) + 1)})
    number = {(): ROOT} | {string: index for index, string in enumerate(members, 1)}
    edges = np.array([(number[string[:-1]], *string[-1]) for string in members])
    automaton, _ = link_trie(*edges.T, True)

    node, history = ROOT, ()
    for action, symbol in [(BEGIN, first), *later]:
        compiled = advance_each(automaton, [node], [action], [symbol])[0]
        node, history = advance(automaton, node, action, symbol), (*history, (action, symbol))
        suffixes = [
            ((opening, history[start][1]), *history[start + 1 :])
            for start in range(len(history))
            for opening in (history[start][0], ANY)
        ]
        assert tuple(automaton.string(node)) == next(filter(number.__contains__, suffixes), ())
        assert compiled == node
