"""Champions and criteria against dynamic programming and exhaustive search."""

import itertools
import math
import pickle
import random
import shutil
import subprocess
from collections import Counter

import naive
import numpy as np
import pytest
from pytest import approx

import streamctx as sc
from streamctx.text import short_names
from streamctx.trees import criteria

COSTS = {
    "leaves": lambda context, counts: 1,
    "df": lambda context, counts: max(len(counts) - 1, 1),
    "function": lambda context, counts: _odd(context),
}


def _odd(context):
    return (3.0, 0.5, 1.0, 0.25)[(len(context) + context.count("a")) % 4]


def sample(seed, **settings):
    """A model and its brute-force counts. Even seeds have gaps, ends and several streams."""
    depth = 1 + seed % 4
    if seed % 2:
        symbols, keys = naive.events(seed, n=60, size=3, n_keys=1, gaps=0, ends=0)
    else:
        symbols, keys = naive.events(seed, n=90, size=3)
    model = sc.ContextTree(max_depth=depth, **settings)
    model.learn_sequence(symbols, keys)
    return model, dict(naive.Counts(depth).update_many(symbols, keys).table)


def cross_loss(counts, model):
    total = sum(model.values())
    return -sum(count * math.log(model[s] / total) for s, count in counts.items() if count)


def children(table, context):
    return [other for other in table if other and other[1:] == context]


def all_trees(table, context=()):
    """Every tree below a context, as its set of nodes. A child that opens a stream is optional."""
    yield frozenset([context])
    below = children(table, context)
    if any(child[0] is not sc.START for child in below):
        options = [[*all_trees(table, c), *[frozenset()] * (c[0] is sc.START)] for c in below]
        for choice in itertools.product(*options):
            yield frozenset([context]).union(*choice)


def leaves_of(nodes):
    return nodes - {node[1:] for node in nodes if node}


def left_by_children(table, nodes, node):
    return table[node] - sum((table[c] for c in children(table, node) if c in nodes), Counter())


def loss_of(table, nodes):
    return sum(cross_loss(left_by_children(table, nodes, node), table[node]) for node in nodes)


def nodes_of(tree):
    return {leaf[i:] for leaf in tree.leaves for i in range(len(leaf) + 1)}


def is_lone(table, context):
    """Whether it has one regular child, which lacks some of its observations."""
    regular = [child for child in children(table, context) if child[0] is not sc.START]
    return len(regular) == 1 and table[regular[0]] != table[context]


def payers(table, nodes):
    """The leaves, and the lone parents, each by the shortest context that has its counts."""
    found = list(leaves_of(nodes))
    for node in nodes - leaves_of(nodes):
        if is_lone(table, node):
            while len(node) > 1 and table[node[1:]] == table[node]:
                node = node[1:]
            found.append(node)
    return found


def best_score(table, charge, context=()):
    """The dynamic programme. A leaf is named by the shortest context with its counts."""
    counts, as_leaf = table[context], naive.log_loss(table[context]) + charge(context)
    below = children(table, context)
    while context and len(below) == 1 and table[below[0]] == counts:
        below = children(table, below[0])
    if all(child[0] is sc.START for child in below):
        return as_leaf
    lone = charge(context) * is_lone(table, below[0][1:])
    left, split = Counter(counts), 0
    for child in below:
        left.subtract(table[child])
        score = best_score(table, charge, child)
        split += min(score, cross_loss(table[child], counts)) if child[0] is sc.START else score
    return min(as_leaf, split + cross_loss(left, counts) + lone)


@pytest.mark.parametrize("cost", COSTS)
def test_each_champion_is_best_throughout_its_range(cost):
    for seed in range(60):
        model, table = sample(seed)
        if not table:
            continue
        path = model.champions(_odd if cost == "function" else cost)
        log_n = math.log(max(model.n_seen, 2))
        assert (path[0].alpha_range[1], path[-1].alpha_range[0]) == (math.inf, 0)
        for index, tree in enumerate(path):
            low, high = tree.alpha_range
            assert low < high and (not index or high == path[index - 1].alpha_range[0])
            assert tree.log_likelihood == approx(-loss_of(table, nodes_of(tree)), abs=1e-9)
            assert (len(tree), tree.log_likelihood) == approx(
                (path.sizes[index], path.log_likelihoods[index]), abs=1e-9
            )
            assert tree.leaves == {leaf: table[leaf] for leaf in tree.leaves}
            assert sum(map(Counter, tree.contexts.values()), Counter()) == table[()]
            size = sum(COSTS[cost](leaf, table[leaf]) for leaf in payers(table, nodes_of(tree)))
            for alpha in low, (low + min(high, low + 9)) / 2, min(high, low + 9):
                best = best_score(table, lambda c, a=alpha: a * log_n * COSTS[cost](c, table[c]))  # noqa: B023
                assert alpha * log_n * size - tree.log_likelihood == approx(best, abs=1e-7)
            assert path.at(low).leaves == tree.leaves
            if cost != "function" and index % 4 == 0:
                assert sample(seed, alpha=low, cost=cost)[0].tree.leaves == tree.leaves


@pytest.mark.parametrize("criterion", ["bic", "aic", "mdl", "kt"])
def test_criteria_equal_exhaustive_search(criterion):
    def score(nodes):
        leaves, size = leaves_of(nodes), len(table[()])
        if criterion == "kt":
            # The openings of streams always have a code of their own, shown or not.
            nodes |= {(sc.START, *inner) for inner in nodes - leaves} & table.keys()
            return -sum(naive.log_kt(left_by_children(table, nodes, node), size) for node in nodes)
        shape = size * math.log(2) * len(nodes - leaves) * (criterion == "mdl")
        each = (size - 1) * (1 if criterion == "aic" else math.log(model.n_seen) / 2)
        return loss_of(table, nodes) + len(payers(table, nodes)) * each + shape

    n_compared = 0
    for seed in range(120):
        model, table = sample(seed, criterion=criterion)
        if 0 < len(table) <= 22 and model.n_seen > 1 and len(table[()]) > 1:
            assert score(nodes_of(model.tree)) == approx(
                min(map(score, all_trees(table))), abs=1e-9
            )
            n_compared += 1
    assert n_compared > 30


def held_out_loss(table, nodes):
    def chance(context, symbol):
        shorter = chance(context[1:], symbol) if context else 1 / len(table[()])
        if context and table[context] == table[context[1:]] and len(context) > 1:
            return shorter  # one row stands for both
        others = table[context] - Counter([symbol])
        if not others:
            return shorter
        return (others[symbol] + len(others) * shorter) / (others.total() + len(others))

    return -sum(
        count * math.log(chance(node, symbol))
        for node in nodes
        for symbol, count in left_by_children(table, nodes, node).items()
    )


def test_the_default_is_the_best_champion_with_each_observation_left_out():
    sizes = set()
    for seed in range(30):
        symbols, depth = naive.markov_source(seed, 300, size=3), 1 + seed % 4
        model = sc.ContextTree(max_depth=depth)
        model.learn_sequence(symbols)
        table, path = dict(naive.Counts(depth).update_many(symbols).table), model.champions()
        best = min(
            (tree for tree in path if tree.alpha_range[1] > 0.25),
            key=lambda t: held_out_loss(table, nodes_of(t)) + len(t) + math.log(300) * (len(t) > 1),
        )
        assert model.tree == best == path.best()
        sizes.add(len(best))
    assert len(sizes) > 3


@pytest.mark.parametrize("size", [4, 20, 100])
def test_the_default_tree_of_noise_is_one_leaf(size):
    for seed, n in enumerate([300, 5000, 50_000]):
        model = sc.ContextTree()
        model.learn_sequence(np.random.default_rng(seed).integers(size, size=n))
        assert len(model.tree) == 1


def test_the_default_tree_splits_on_a_large_alphabet():
    rng = np.random.default_rng(0)
    symbols = np.cumsum(rng.integers(1, 4, 5000)) % 500
    model, bic = sc.ContextTree(), sc.ContextTree(criterion="bic")
    for each in model, bic:
        each.learn_sequence(symbols)
    assert len(bic.tree) == 1 and 500 <= len(model.tree) < 700


@pytest.mark.parametrize("settings", [{}, {"criterion": "bic"}, {"cost": "df"}, {"alpha": 1}])
@pytest.mark.parametrize("context", [None, "1"])
def test_first_symbols_make_no_deep_branch(settings, context):
    model = sc.ContextTree(**settings)
    model.learn_sequence("1" * 8 + "01" * 300, context=context)
    assert model.tree.depth <= 2


def test_cost_alone_still_means_bic():
    assert (sc.ContextTree().criterion, sc.ContextTree(cost="df").criterion) == ("loo", "bic")


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.tree,
        lambda model: model.top(3, context=[0, 1]),
        lambda model: model.predict_proba_one({}),
        lambda model: model.update(1),
        lambda model: model.update_many([0, 1, 2]).tolist(),
        lambda model: model.score([0, 1, 2]).tolist(),
        lambda model: sc.from_bytes(model.to_bytes()).tree,
    ],
)
def test_many_small_samples_cost_few_prunings_and_answer_as_one(ask, monkeypatch):
    symbols = [0, 1, 2, 2] * 4 + naive.markov_source(0, 2000, size=3)
    whole, pieces, prunings = sc.ContextTree(), sc.ContextTree(), []
    whole.learn_sequence(symbols)
    loo = criteria.loo
    monkeypatch.setattr(criteria, "loo", lambda *given: prunings.append(1) or loo(*given))
    for start in range(0, len(symbols), 4):
        pieces.learn_sequence(symbols[start : start + 4])
    assert ask(pieces) == ask(whole) and 0 < len(prunings) <= 17


def test_psa_keeps_each_context_that_gains_enough():
    for seed in range(40):
        model, table = sample(seed, criterion="psa", cutoff=0.02)
        kept = {()}
        for context, counts in table.items():
            gain = cross_loss(counts, table[context[1:]]) - naive.log_loss(counts)
            if gain >= 0.02 * model.n_seen:
                kept |= {context[i:] for i in range(len(context))}
        assert nodes_of(model.tree) == kept


@pytest.mark.parametrize("criterion", ["loo", "kt", "prequential", "context"])
def test_a_tree_scores_as_its_frozen_model_does(criterion):
    for seed in range(30):
        model = sample(seed, criterion=criterion, half_life=50 if seed % 3 else None)[0]
        model.update_many(naive.events(seed + 1, n=20)[0])
        symbols = [*naive.events(seed + 2)[0], "new", "a", "b"]
        for context in None, "ab":
            expected = model.score(symbols, context=context)
            np.testing.assert_allclose(model.tree.score(symbols, context), expected, atol=1e-9)


def test_trees_and_paths_never_change():
    model = sc.ContextTree(max_size=0.1)
    model.learn_sequence(naive.markov_source(0, 200, size=3))
    tree, path = model.tree, model.champions()
    before = str(tree), path[-1].leaves
    model.update_many(random.Random(0).choices(range(500), k=5000))
    assert (str(tree), path[-1].leaves) == before
    assert tree.exact and not model.tree.exact
    assert pickle.loads(pickle.dumps(tree)) == tree != model.tree
    assert list(pickle.loads(pickle.dumps(path))) == list(path) and path.index(path[1]) == 1


def test_the_shape_is_fixed_between_prunings():
    model = sc.ContextTree(criterion="bic", reprune_every=1000)
    symbols = naive.markov_source(1, 2000, size=3)
    model.update_many(symbols[:1000])
    tree = model.tree
    assert len(tree) > 1 and tree.alpha_range[0] <= 1 < tree.alpha_range[1]
    model.update_many(symbols[1000:1999])
    assert model.tree.leaves.keys() == tree.leaves.keys()
    assert sum(sum(counts.values()) for counts in model.tree.contexts.values()) == 1999
    assert model.reprune().leaves == model.champions().at(1).leaves


def test_feigenbaum_champions():
    older, newer = "2", "21"
    while len(newer) < 460_000:
        older, newer = newer, newer + 2 * older
    model = sc.ContextTree(max_depth=30, n_contexts=6)
    model.learn_sequence(newer[:260_000])
    path, test = model.champions(), newer[260_000:460_000]
    for size, bits in zip([2, 4, 6, 8, 10], [2 / 3, 1 / 3, 1 / 6, 1 / 12, 1 / 24]):
        assert path.with_size(size).score(test).mean() == approx(bits, abs=0.001)
    assert model.tree.leaves == path.with_size(6).leaves


def test_smc_finds_the_source_and_repeats_with_a_seed():
    symbols = naive.markov_source(3, 10_000, size=3, order=1, concentration=1)
    model = sc.ContextTree(max_depth=4, criterion="smc", seed=1)
    model.learn_sequence(symbols)
    path = model.champions()
    assert set(model.tree.leaves) == set(path.smc(symbols, seed=1).leaves) == {(0,), (1,), (2,)}
    assert len(path.smc([])) == 1


def test_debug_one_names_the_deciding_context():
    model = sc.ContextTree()
    model.learn_sequence("aab" * 100)
    assert model.explain(context="abaa")[0].context == ("a", "a")
    assert "a a" in model.debug_one({"context": "abaa"}).splitlines()[2]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpha": 1, "n_contexts": 3}, "alpha and n_contexts"),
        ({"alpha": 1, "criterion": "kt"}, "alpha and criterion"),
        ({"cutoff": 1}, "cutoff is only"),
        ({"criterion": "kt", "cost": "df"}, "no use for cost"),
        ({"criterion": "best"}, "criterion must be one of"),
        ({"n_contexts": 0}, "n_contexts must be"),
    ],
)
def test_contradictory_settings(settings, cause):
    with pytest.raises(ValueError, match=cause):
        sc.ContextTree(**settings)


def test_a_cost_must_be_positive():
    with pytest.raises(ValueError, match="positive"):
        sample(1)[0].champions(lambda context: len(context))


def test_a_very_deep_tree_needs_no_recursion():
    model = sc.ContextTree(max_depth=2000, alpha=0)
    model.learn_sequence("a" * 5000 + "b" + "a" * 1500 + "c")
    tree = pickle.loads(pickle.dumps(model)).reprune()
    assert tree.depth > 1500 and len(str(tree).splitlines()) == 101
    assert tree.to_dot().count("->") == 199


def test_symbols_stay_text_in_every_form(tmp_path):
    names = ['"', "<b>", "$x^$", "\x1b[2J", "\\N", "&amp;"]
    model = sc.ContextTree()
    model.learn_sequence(names * 50)
    tree = model.tree
    assert "\x1b" not in str(tree) + tree.to_dot() + model.debug_one({})
    tree.draw().savefig(tmp_path / "tree.svg")
    tree.draw(layout="rooted").savefig(tmp_path / "rooted.png")
    assert "<b>" not in (tmp_path / "tree.svg").read_text()
    assert model.champions().plot(names * 50)._repr_png_().startswith(b"\x89PNG")
    if shutil.which("dot"):
        run = subprocess.run(["dot", "-Tsvg"], input=tree.to_dot(), capture_output=True, text=True)
        for shown in ">&quot;<", ">&lt;b&gt;<", ">\\N<", ">&amp;amp;<":
            assert shown in run.stdout


def test_long_symbols_that_differ_only_in_the_middle_are_told_apart():
    line = "* sshd[*]: the first and only check of the {} failed for a user that is unknown"
    lines = [line.format("a"), line.format("b"), "* sshd[*]: " + "x" * 50]
    model = sc.ContextTree(max_depth=1)
    model.learn_sequence(lines * 50)
    names = [row.split("  n=")[0].strip() for row in model.tree.to_text().splitlines()[1:]]
    assert len(set(names)) == len(names) >= 4 and not any("sshd" in name for name in names)


def test_a_label_does_not_take_another_symbols_name():
    assert len(set(short_names([1, "1", "1 #2"], 40).values())) == 3
    names = short_names(["app " + "x" * 50, "app " + "y" * 50, "app <END>", sc.END], 40)
    assert (names[sc.END], names["app <END>"]) == ("<END>", "<END> #2")


def test_a_shortened_tree_shows_the_leaves_that_gain_most():
    rng = random.Random(0)
    symbols = [s for s in rng.choices("abcx", [9, 9, 9, 1], k=9000) for s in s.replace("x", "xy")]
    model = sc.ContextTree(max_depth=1)
    model.learn_sequence(symbols)
    assert model.tree.to_text(2).splitlines()[2].split()[0] == "x"


@pytest.mark.parametrize(("name", "bits"), [("kjv_genesis.txt", 1.847), ("sepsis.txt", 1.431)])
def test_the_default_tree_on_held_out_data(shared, name, bits):
    symbols = (shared / "data" / name).read_text()
    if name == "sepsis.txt":
        symbols = [s for line in symbols.splitlines() for s in (*line.split(), sc.END)]
    model, cut = sc.ContextTree(), int(0.8 * len(symbols))
    model.learn_sequence(symbols[:cut])
    assert model.score(symbols[cut:]).mean() < 1.01 * bits


def test_an_empty_model_has_one_leaf():
    for model in sc.ContextTree(), sc.ContextTree(alphabet="ab", criterion="smc"):
        assert model.reprune().leaves == model.champions()[0].leaves == {(): {}}
        assert np.isfinite(model.tree.score("ab")).all() and "1 leaf" in str(model.tree)
    assert sc.ContextTreeWeighting().map_tree().leaves == {(): {}}


def test_a_new_alpha_holds_from_the_next_pruning():
    text = "the cat sat on the mat " * 40
    changed, fresh = sc.ContextTree(alpha=0.1), sc.ContextTree(alpha=20)
    changed.learn_sequence(text)
    fresh.learn_sequence(text)
    assert len(changed.tree) > len(fresh.tree)
    changed.alpha = 20
    assert len(changed.reprune()) == len(fresh.tree)
