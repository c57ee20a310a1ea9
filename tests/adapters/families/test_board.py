import copy
from collections import Counter

import numpy as np
import pettingzoo
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.families.board_players import careful_connect_four, perfect_tic_tac_toe, random_move


def play(env, choose, seed):
    observation, info = env.reset(seed=seed)
    generator, terminated = np.random.default_rng(seed), False
    while not terminated:
        assert info["action_mask"].tolist() == env.action_masks().tolist()
        observation, reward, terminated, _, info = env.step(choose(observation, env.action_masks(), generator))
    assert [info[key] for key in ("loss", "draw", "win")] == [reward == value for value in (-1, 0, 1)]
    return reward


@pytest.mark.parametrize(("side", "wins", "losses"), [("first", 737, 363), ("second", 363, 737), ("either", 550, 550)])
def test_random_play_has_the_known_odds(side, wins, losses):
    """Of 1,260 games of tic-tac-toe between random players, the first wins 737 and the second 363."""
    env = rlathlon.make("board/TicTacToe", side=side)
    results = Counter(play(env, random_move, seed) for seed in range(1260))
    assert (results[1], results[-1]) == pytest.approx((wins, losses), abs=55)


@pytest.mark.parametrize("seat", [0, 1])
def test_no_line_of_play_beats_the_perfect_player(seat):
    """Every move of its opponent's is tried, on PettingZoo's own board."""
    game, seen, generator = pettingzoo.make("aec", "classic/tictactoe-v3").unwrapped, set(), np.random.default_rng(0)
    game.reset()
    perfect = game.possible_agents[seat]

    def rewards(game):
        if game.terminations[perfect]:
            yield game.rewards[perfect]
        elif (board := tuple(game.board.squares)) not in seen:
            seen.add(board)
            view, is_perfect = game.observe(game.agent_selection), game.agent_selection == perfect
            moves = {perfect_tic_tac_toe(*view.values(), generator) for _ in range(2)} if is_perfect else None
            for move in moves or np.flatnonzero(view["action_mask"]):
                (after := copy.deepcopy(game, {id(game.observation_spaces): game.observation_spaces})).step(move)
                yield from rewards(after)

    assert set(rewards(game)) == {0, 1}


def test_the_connect_four_player_wins_blocks_and_looks_ahead():
    game, generator, kinds = (
        pettingzoo.make("aec", "classic/connect_four-v3").unwrapped,
        np.random.default_rng(0),
        set(),
    )

    def wins(board, column, piece):
        free = [row * 7 + column for row in range(6) if not board[row * 7 + column]]
        game.board, game.agent_selection = board.copy(), game.agents[piece - 1]
        for cell in free[-1:]:
            game.board[cell] = piece
        return bool(free) and game.check_for_winner()

    for _ in range(40):
        game.reset()
        while not any(game.terminations.values()):
            mover, board = game.agent_selection, game.board.copy()
            view, piece = game.observe(mover), game.agents.index(mover) + 1
            move = careful_connect_four(*view.values(), generator)
            legal = np.flatnonzero(view["action_mask"]).tolist()
            winning, blocking = ([c for c in legal if wins(board, c, who)] for who in (piece, 3 - piece))
            safe = [c for c in legal if wins(board, c, piece) or not wins(game.board, c, 3 - piece)]
            assert move in (winning or blocking or safe or legal)
            kinds.add("win" if winning else "block" if blocking else "avoid" if len(safe) < len(legal) else "free")
            game.board, game.agent_selection = board, mover
            game.step(random_move(*view.values(), generator))
    assert kinds == {"win", "block", "avoid", "free"}


def test_an_illegal_move_loses():
    env = rlathlon.make("board/TicTacToe", side="second")
    taken = np.flatnonzero(~env.reset(seed=0)[1]["action_mask"].astype(bool))
    _, reward, terminated, _, info = env.step(taken[0])
    assert (len(taken), reward, terminated, info["illegal"], info["loss"]) == (1, -1, True, True, True)


@given(st.integers(0, 1000))
def test_a_vector_plays_its_highest_legal_move(seed):
    discrete, continuous = (rlathlon.make("board/ConnectFour", actions=kind) for kind in ("discrete", "continuous"))
    discrete.reset(seed=seed), continuous.reset(seed=seed)
    vector, ended = np.random.default_rng(seed).uniform(-1, 1, 7).astype(np.float32), False
    while not ended:
        expected = discrete.step(max(np.flatnonzero(discrete.action_masks()), key=vector.__getitem__))
        observation, reward, ended, _, info = continuous.step(vector)
        assert (observation.tolist(), reward, info.get("illegal", False)) == (expected[0].tolist(), expected[1], False)


def test_self_play_is_scored_against_a_fixed_opponent_and_warns_without_snapshots():
    task = find_task("board/TicTacToe", {"opponent": "self", "scored_against": "scripted"})
    assert max(play(task.make(), random_move, seed) for seed in range(30)) == 0
    with pytest.warns(UserWarning, match="SelfPlay"):
        play(task.make_training(), random_move, 0)


@pytest.mark.parametrize("path", ["pettingzoo.classic.connect_four_v3", "pettingzoo.classic.connect_four_v3:raw_env"])
def test_a_game_by_import_path_is_the_same_game(path):
    known, imported = rlathlon.make("board/ConnectFour"), rlathlon.make(f"board/{path}")
    assert [play(imported, random_move, seed) for seed in range(8)] == [play(known, random_move, s) for s in range(8)]


def test_a_game_of_three_with_masks_in_info_and_players_who_drop_out():
    env, outcomes = rlathlon.make("board/tests.games:Countdown", start=3), Counter()
    for seed in range(60):
        env.reset(seed=seed)
        total, ended = 0.0, False
        while not ended:
            _, reward, ended, _, info = env.step(random_move(None, env.action_masks(), env.np_random))
            total += reward
        assert (total, info["illegal"]) == (env.game.totals[env._record.seat], False)
        outcomes[total] += 1
    assert outcomes.keys() == {-1, 1}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("board/TicTacTo", {}, "Did you mean 'board/TicTacToe'"),
        ("board/TicTacToe", {"opponent": "perfect"}, "Choose from: random, scripted, self"),
        ("board/TicTacToe", {"oponent": "random"}, "Did you mean 'opponent'"),
        ("board/TicTacToe", {"scored_against": "self"}, "Choose from: random, scripted"),
        ("board/classic/rps-v2", {"opponent": "scripted"}, "only tic-tac-toe and Connect Four"),
        ("board/classic/rsp-v2", {}, "Did you mean 'classic/rps-v2'"),
        ("board/no.such_game", {}, "cannot import 'no.such_game'"),
        ("board/tests.games:Signals", {}, "Write it as parallel/tests.games:Signals"),
        ("parallel/tests.games:Countdown", {}, "Write it as board/tests.games:Countdown"),
        ("parallel/tests.games:Signals", {"uneven": True}, "different spaces"),
        ("board/tests.games:Countdown", {"stat": 3}, "unexpected keyword argument 'stat'"),
    ],
)
def test_bad_games(name, options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.describe(name, **options)
